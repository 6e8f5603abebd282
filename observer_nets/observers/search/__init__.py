"""Observers for free search. Each gives a map of scores as large as the image."""
