# One location, an ideal AUC near 0.65, and pixel values 1,000 times those of the built-in tasks.
size: [40, 56]
background: {kind: known, level: 100000}
signal: {kind: gaussian, amplitude: 1470, width: 3}
locations: [[17, 30]]
noise: {kind: laplacian, sd: 20000}
