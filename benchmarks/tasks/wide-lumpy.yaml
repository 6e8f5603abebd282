# A large image with three locations, at 1,000 times the lumpy task's pixel values.
size: [150, 200]
imaging: {height: 40000, width: 2}
background: {kind: lumpy, lumps: 25, amplitude: 1, width: 10}
signal: {kind: gaussian, amplitude: 0.35, width: 3}
locations: [[40, 45], [75, 150], [121, 90]]
noise: {kind: gaussian, sd: 20000}
