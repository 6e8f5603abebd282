cho:
  lg: {channels: 5, width: null}
  dog: {channels: 10, sigma: 0.005, alpha: 1.4, q: 1.67}
  gabor: {bands: 4, highest: 0.25, orientations: 5}
  internal_noise: 0.0
npwe: {peak: 4.0, exponent: 1.3, pixels_per_degree: 30.0}
jcqo: {channels: 7, merit: j, optimiser: rayleigh-ritz, step_size: null, 
    tolerance: 5e-05, max_iterations: 3000, samples: null}
cnn: {family: fast, images: 1200, images_per_depth: null, batch: 8, width: 48, 
    first_depth: 2, depth_step: 1, max_depth: 5, learning_rate: 0.003, 
    validation_images: 20000, bank: 0, bank_parts: 1, bfloat16: true}
images: {absent: absent.npy, present: present.npy, axis: 
    null, roi: null, centre: null, locations: null, groups: null, signal: null, 
    folds: null, digest: 5a8b21800118a571}
