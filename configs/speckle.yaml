# A signal with zero mean: it changes only the covariance, so a linear observer is blind to it.
size: 64
background: {kind: none}
signal: {kind: speckle, amplitude: 15, width: 4, correlation: 1.5}
locations:
  [[16, 16], [16, 32], [16, 48],
   [32, 16], [32, 32], [32, 48],
   [48, 16], [48, 32], [48, 48]]
noise: {kind: gaussian, sd: 20}
