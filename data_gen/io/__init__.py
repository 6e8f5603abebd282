"""Users' images and tables, and the dataset made of them. Files are only ever read."""
