"""Ratings to what people read: figures, tables and plots."""
