# A small lesion among lumps, in MRI with four coils and a quarter of the lines, zero-filled.
size: 64
pixel_mm: 1
background: {kind: lumpy, lumps: 8, amplitude: 40, width: 6 mm}
signal: {kind: disc, diameter: 5 mm, amplitude: 20}
locations: [[32, 32]]
acquisition: {kind: mri, acceleration: 4, centre_fraction: 0.08, coils: 4}
noise: {kind: gaussian, sd: 20}
processing: [ifft, rss]
