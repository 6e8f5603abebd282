# A low-contrast disc in 20 cm of water, scanned in parallel beam and reconstructed by FBP.
size: 64
pixel_mm: 0.6
background: {kind: lumpy, lumps: 8, amplitude: 12, width: 3 mm}
signal: {kind: disc, diameter: 4 mm, amplitude: 10}
locations: [[32, 32]]
acquisition: {kind: ct, views: 90, photons: 1e6, water: 200 mm}
noise: {kind: poisson-gaussian, sd: 5}
processing: [{kind: fbp, filter: hann}]
