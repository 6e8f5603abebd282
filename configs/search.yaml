# The lumpy task, with a stronger signal that may be anywhere.
size: 64
imaging: {height: 40, width: 1.5}
background: {kind: lumpy, lumps: 8, amplitude: 1, width: 7}
signal: {kind: gaussian, amplitude: 0.8, width: 2}
locations: {margin: 8, tolerance: 3}
noise: {kind: gaussian, sd: 20}
