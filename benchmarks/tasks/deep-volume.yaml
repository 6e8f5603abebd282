size: [32, 64, 64]
pixel_mm: [2, 1, 1]
imaging: {height: 40, width: 1.5}
background: {kind: lumpy, lumps: 12, amplitude: 1, width: 7}
signal: {kind: gaussian, amplitude: 0.4, width: 2}
locations: [[10, 20, 20], [10, 44, 44], [22, 20, 44], [22, 44, 20]]
noise: {kind: gaussian, sd: 20}
