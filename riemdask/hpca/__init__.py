"""Hybrid principal component analysis of EEG: region × frequency × time, with group tests."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
