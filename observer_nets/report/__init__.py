"""Findings to what people read: tables, plots and the page."""
