"""Find a space by the name of its metric."""

from riemdask.errors import InputError
from riemdask.geometry.frobenius import Frobenius
from riemdask.geometry.kullback import KullbackLeibler
from riemdask.geometry.logeuclid import LogEuclidean
from riemdask.geometry.riemann import AffineInvariant
from riemdask.geometry.space import Space
from riemdask.geometry.wasserstein import Wasserstein

_BY_NAME: dict[str, type[Space]] = {
    "riemann": AffineInvariant,
    "logeuclid": LogEuclidean,
    "euclid": Frobenius,
    "wasserstein": Wasserstein,
    "kl": KullbackLeibler,
}


def space_of(metric: str | Space) -> Space:
    """The space that a `metric` argument means."""
    if isinstance(metric, Space):
        return metric
    if metric not in _BY_NAME:
        raise InputError(f"Unknown metric {metric!r}. Choose {', '.join(_BY_NAME)}, or a Space.")
    return _BY_NAME[metric]()
