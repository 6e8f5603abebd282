# One location and an ideal AUC near 0.65, with nothing for a linear observer to see.
size: [45, 37]
signal: {kind: speckle, amplitude: 5.45, width: 4, correlation: 1.5}
locations: [[21, 14]]
noise: {kind: gaussian, sd: 20}
