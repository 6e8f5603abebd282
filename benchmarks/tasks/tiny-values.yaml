# Five scattered small, cold signals, at a thousandth of the built-in tasks' pixel values.
size: [100, 75]
signal: {kind: elliptical, amplitude: -0.014, shapes: [{widths: [2, 1], degrees: 30}]}
locations: [[9, 11], [30, 61], [52, 37], [77, 70], [93, 20]]
noise: {kind: laplacian, sd: 0.02}
