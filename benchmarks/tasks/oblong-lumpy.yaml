size: [44, 76]
background: {kind: lumpy, lumps: 6, amplitude: 900, width: 5.5}
signal: {kind: gaussian, amplitude: 420, width: 1.8}
locations: [[12, 15], [12, 60], [31, 28], [31, 50]]
noise: {kind: gaussian, sd: 500}
