# A signal of random amplitude, which is to be detected and measured. The ideal AEROC is 0.571.
size: 64
imaging: {height: 16, width: 3.87}
signal: {kind: gaussian, amplitude: {normal: [9, 4]}, width: 1}
locations: [[32, 32]]
noise: {kind: gaussian, sd: 40}
estimate: {parameter: amplitude, width: 3}
