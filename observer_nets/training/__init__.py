"""Fitting observers to a task: the loop, the depth search, the channel ascent, the settings."""
