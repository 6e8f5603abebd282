"""Users' files: stacks of images and tables. They are only ever read."""
