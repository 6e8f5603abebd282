# A known background in Laplacian noise: "System 2" of Zhou, Li and Anastasio (2020).
size: 64
imaging: {height: 144, width: 12}
background: {kind: none}
signal: {kind: gaussian, amplitude: 0.2, width: 3}
locations:
  [[16, 16], [16, 32], [16, 48],
   [32, 16], [32, 32], [32, 48],
   [48, 16], [48, 32], [48, 48]]
noise: {kind: laplacian, sd: 20}
