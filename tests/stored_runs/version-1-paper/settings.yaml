size: [12, 16]
imaging: {height: 1.0, width: 0.0}
background: {kind: lumpy, lumps: 2.0, amplitude: 8.0, width: 3.0}
signal: {kind: speckle, amplitude: 3.0, width: 2.0, correlation: 1.5}
locations:
- [3.0, 4.0]
- [8.0, 11.0]
noise: {kind: gaussian, sd: 2.0}
ho: {statistics: exact, samples: 50000}
jcqo: {channels: 3, merit: j, optimiser: rayleigh-ritz, step_size: null, 
    tolerance: 5e-05, max_iterations: 3000, samples: null}
cnn: {family: paper, images: null, images_per_depth: 20000, batch: 50, width: 4, 
    first_depth: 1, depth_step: 2, max_depth: 1, learning_rate: 0.002, 
    validation_images: 600, bank: 0, bank_parts: 1, bfloat16: true}
