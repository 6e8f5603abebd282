# The task of Kupinski and Clarkson (2015): two Gaussian textures whose correlation lengths differ.
# A contrast other than 1 also scales the mean of the pixel at the location.
size: 50
background: {kind: texture, mean: 25, sd: 0.25, correlation: 0.3}
signal: {kind: texture, correlation: 0.45, contrast: 1}
locations: [[25, 25]]
noise: {kind: none}
