"""Where images come from: backgrounds, signals, imaging, noise, and the task that joins them."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, since torch takes seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
