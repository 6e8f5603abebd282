"""Published studies, regenerated."""
