# The lumpy background of Zhou, Li and Anastasio (2020).
size: 64
imaging: {height: 40, width: 1.5}
background: {kind: lumpy, lumps: 8, amplitude: 1, width: 7}
signal: {kind: gaussian, amplitude: 0.5, width: 2}
locations:
  [[16, 16], [16, 32], [16, 48],
   [32, 16], [32, 32], [32, 48],
   [48, 16], [48, 32], [48, 48]]
noise: {kind: gaussian, sd: 20}
