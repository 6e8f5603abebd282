# A known background in Laplacian noise: "System 1" of Zhou, Li and Anastasio (2020).
size: 64
imaging: {height: 60, width: 5}
background: {kind: none}
signal: {kind: gaussian, amplitude: 0.2, width: 3}
locations:
  [[16, 16], [16, 32], [16, 48],
   [32, 16], [32, 32], [32, 48],
   [48, 16], [48, 32], [48, 48]]
noise: {kind: laplacian, sd: 20}
