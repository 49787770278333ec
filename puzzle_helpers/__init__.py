"""Helpers for BlueDot's Technical AI Safety Puzzle #1.

`__init__.pyi` lists the public API (see docs/python.md). Submodules serve the notebooks and may
change with them. Names load on first use, so that importing the package is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
