"""Designing a system: the settings of its chain that are best for an observer."""
