size: 40
imaging: {height: 1.5, width: 0.8}
background: {kind: lumpy, lumps: 5, amplitude: 1.2, width: 4.8}
signal: {kind: gaussian, amplitude: 0.6, width: 2}
locations: [[20, 20]]
noise: {kind: gaussian, sd: 1.3}
