images: {absent: absent.npy, present: present.npy, axis: 
    null, roi: null, centre: null, locations: locations.csv, groups: 
    null, signal: null, folds: null, whole_image: false, digest: 
    558e71ff900141c2}
cho:
  lg: {channels: 5, width: null}
  dog: {channels: 10, sigma: 0.005, alpha: 1.4, q: 1.67}
  gabor: {bands: 4, highest: 0.25, orientations: 5}
  internal_noise: 0.0
npwe: {peak: 4.0, exponent: 1.3, pixels_per_degree: 30.0}
ho: {statistics: exact, samples: null}
jcqo: {channels: 7, merit: j, optimiser: rayleigh-ritz, step_size: null, 
    tolerance: 5e-05, max_iterations: 3000, samples: null, validate_channels: 
    true}
cnn: {family: fast, images: 2400, images_per_depth: null, batch: 8, width: 32, 
    first_depth: 3, depth_step: 2, max_depth: 7, learning_rate: 0.003, 
    validation_images: 10000, bank: 0, bank_parts: 1, bfloat16: false}
