# A clustered lumpy background that resembles that of Zhou, Li and Anastasio (2020).
# Several values are reconstructed: see docs/task-files.md.
size: 128
background:
  kind: clb
  clusters: 50
  blobs: 20
  spread: 12
  amplitude: 40
  half_axes: [5, 2]
  alpha: 2.1
  beta: 0.5
signal:
  kind: elliptical
  amplitude: 80
  shapes:
    - {widths: [8, 5], degrees: -45}
    - {widths: [8, 5], degrees: 0}
    - {widths: [8, 5], degrees: 45}
    - {widths: [5, 8], degrees: 0}
    - {widths: [5, 5], degrees: 0}
    - {widths: [5, 10], degrees: 0}
    - {widths: [10, 5], degrees: -45}
    - {widths: [10, 5], degrees: 0}
    - {widths: [10, 5], degrees: 45}
locations:
  [[32, 32], [32, 64], [32, 96],
   [64, 32], [64, 64], [64, 96],
   [96, 32], [96, 64], [96, 96]]
noise: {kind: poisson-gaussian, sd: 20}
presets:
  paper:
    cnn: {batch: 200, images_per_depth: 100000000, bank: 400000}
