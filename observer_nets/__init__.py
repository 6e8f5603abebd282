"""Ideal-observer approximations for signal detection and localization."""

import lazy_loader

__version__ = "0.4.0"

# The names are in __init__.pyi. They load on first use, since torch takes seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
