size: [12, 20]
imaging: {height: 1.0, width: 0.0}
background: {kind: lumpy, lumps: 2.0, amplitude: 10.0, width: 3.0}
signal: {kind: gaussian, amplitude: 2.0, width: 1.0}
locations:
- [3.0, 4.0]
- [8.0, 11.0]
noise: {kind: gaussian, sd: 1.0}
processing: []
cho:
  lg: {channels: 5, width: null}
  dog: {channels: 10, sigma: 0.005, alpha: 1.4, q: 1.67}
  gabor: {bands: 4, highest: 0.25, orientations: 5}
  internal_noise: 0.0
npwe: {peak: 4.0, exponent: 1.3, pixels_per_degree: 30.0}
ho: {statistics: exact, samples: 50000}
jcqo: {channels: 2, merit: j, optimiser: rayleigh-ritz, step_size: null, 
    tolerance: 5e-05, max_iterations: 3000, samples: null, validate_channels: 
    true}
cnn:
  family: fast
  images: 6000
  images_per_depth: null
  batch: 50
  band: [4, 6]
  width: 8
  first_depth: 1
  depth_step: 1
  max_depth: 2
  learning_rate: 0.003
  validation_images: 500
  bank: 0
  bank_parts: 1
  bfloat16: false
score:
  images: 3000
  band: [4, 6]
  batch: 48
  width: 4
  depth: 1
  learning_rate: 0.003
