"""Ratings to typed findings. Nothing here imports torch."""
