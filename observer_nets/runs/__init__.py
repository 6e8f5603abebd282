"""Folders of runs and sweeps: a layer on top of the work in memory."""
