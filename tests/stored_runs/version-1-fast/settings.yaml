size: [12, 16]
imaging: {height: 1.0, width: 0.0}
background:
  kind: clb
  clusters: 4.0
  blobs: 5.0
  spread: 3.0
  amplitude: 0.6
  half_axes: [5.0, 2.0]
  alpha: 2.1
  beta: 0.5
signal: {kind: gaussian, amplitude: 1.0, width: 2.0}
locations:
- [3.0, 4.0]
- [8.0, 11.0]
noise: {kind: laplacian, sd: 2.0}
ho: {statistics: exact, samples: 50000}
jcqo: {channels: 3, merit: j, optimiser: rayleigh-ritz, step_size: null, 
    tolerance: 5e-05, max_iterations: 3000, samples: null}
cnn: {family: fast, images: 60000, images_per_depth: 20000, batch: 50, width: 4, 
    first_depth: 2, depth_step: 1, max_depth: 2, learning_rate: 0.003, 
    validation_images: 3000, bank: 0, bank_parts: 4, bfloat16: true}
