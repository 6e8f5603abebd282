size: [12, 24, 24]
pixel_mm: [2, 1, 1]
background: {kind: known, level: 100}
signal: {kind: gaussian, amplitude: 6, width: 2.5}
locations: [[3, 7, 7], [3, 17, 17], [8, 7, 17], [8, 17, 7]]
noise: {kind: laplacian, sd: 20}
