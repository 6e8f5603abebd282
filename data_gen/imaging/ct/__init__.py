"""X-ray CT: the scanner, and its reconstructions."""

from data_gen.imaging.ct import fbp, scanner, total_variation

__all__ = ["fbp", "scanner", "total_variation"]
