"""Ratings to findings, as plain data. Nothing here imports torch."""
