# Sixteen close locations in Poisson noise, with half a photon a pixel.
size: 32
background: {kind: known, level: 0.5}
signal: {kind: gaussian, amplitude: 1.1, width: 1.3}
locations:
  [[7, 7], [7, 13], [7, 19], [7, 25], [13, 7], [13, 13], [13, 19], [13, 25],
   [19, 7], [19, 13], [19, 19], [19, 25], [25, 7], [25, 13], [25, 19], [25, 25]]
noise: {kind: poisson}
