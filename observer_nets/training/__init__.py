"""Fitting observers to a task, in memory. registry.py lists them."""
