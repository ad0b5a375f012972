"""Find a space by the name of its metric."""

from riemdask.errors import InputError
from riemdask.geometry.riemann import AffineInvariant
from riemdask.geometry.space import Space

_BY_NAME = {"riemann": AffineInvariant}


def space_of(metric: str | Space) -> Space:
    """The space that a `metric` argument means."""
    if isinstance(metric, Space):
        return metric
    if metric not in _BY_NAME:
        raise InputError(f"Unknown metric {metric!r}. Choose {', '.join(_BY_NAME)}, or a Space.")
    return _BY_NAME[metric]()
