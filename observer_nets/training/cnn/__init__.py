"""Training the CNN: the loop, the depth search and the families of networks."""
