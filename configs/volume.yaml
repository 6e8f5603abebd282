# A lumpy volume whose slices are twice as thick as its pixels are wide.
size: [16, 32, 32]
pixel_mm: [2, 1, 1]
imaging: {height: 40, width: 1 mm}
background: {kind: lumpy, lumps: 8, amplitude: 1, width: 4.5 mm}
signal: {kind: gaussian, amplitude: 0.35, width: 2 mm}
locations: [[5, 10, 10], [5, 22, 22], [11, 10, 22], [11, 22, 10]]
noise: {kind: gaussian, sd: 20}
