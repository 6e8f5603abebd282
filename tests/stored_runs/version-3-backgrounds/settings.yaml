size: [10, 12]
imaging: {height: 1.0, width: 0.0}
background: {path: b.npy, axis: null, digest: 8c7a94d5b8e86ee4, kind: 
    files, groups: null, mirror: false}
signal: {kind: gaussian, amplitude: 1.0, width: 1.5}
locations:
- [3.0, 4.0]
- [7.0, 9.0]
noise: {kind: gaussian, sd: 1.0}
cho:
  lg: {channels: 5, width: null}
  dog: {channels: 10, sigma: 0.005, alpha: 1.4, q: 1.67}
  gabor: {bands: 4, highest: 0.25, orientations: 5}
  internal_noise: 0.0
npwe: {peak: 4.0, exponent: 1.3, pixels_per_degree: 30.0}
jcqo: {channels: 25, merit: j, optimiser: rayleigh-ritz, step_size: null, 
    tolerance: 5e-05, max_iterations: 3000, samples: null}
cnn: {family: fast, images: 1796000, images_per_depth: null, batch: 300, width: 
    32, first_depth: 3, depth_step: 2, max_depth: 7, learning_rate: 0.003, 
    validation_images: 10000, bank: 0, bank_parts: 1, bfloat16: false}
ho: {statistics: exact, samples: 50000}
