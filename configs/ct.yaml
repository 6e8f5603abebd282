# A low-contrast insert in water, in Hounsfield units, with the noise of filtered back-projection:
# a ramp, rolled off by the reconstruction filter.
size: 64
background: {kind: none}
signal: {kind: gaussian, amplitude: 6, width: 2.5}
locations: [[32, 32]]
noise:
  kind: spectrum
  sd: 10
  frequencies: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
  powers: [0.02, 0.75, 1, 0.7, 0.3, 0.1, 0.05]
