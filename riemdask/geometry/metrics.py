"""Find a space by the name of its metric."""

from typing import Any

from riemdask.errors import InputError
from riemdask.geometry.frobenius import Frobenius
from riemdask.geometry.gaussians import Gaussians
from riemdask.geometry.kullback import KullbackLeibler
from riemdask.geometry.logeuclid import LogEuclidean
from riemdask.geometry.riemann import AffineInvariant
from riemdask.geometry.space import Space
from riemdask.geometry.subspaces import TexturedSubspaces
from riemdask.geometry.wasserstein import Wasserstein
from riemdask.points import Points

_BY_NAME: dict[str, type[Space]] = {
    "auto": AffineInvariant,
    "riemann": AffineInvariant,
    "logeuclid": LogEuclidean,
    "euclid": Frobenius,
    "wasserstein": Wasserstein,
    "kl": KullbackLeibler,
}


def space_of(metric: str | Space, points: Any = None) -> Space:
    """The space that a `metric` argument means for these points."""
    if isinstance(metric, Space):
        return metric
    parts = points.parts.keys() if isinstance(points, Points) else set()
    if metric in ("auto", "kl") and parts - {"textures"} == {"location", "scatter"}:
        return Gaussians()
    if metric == "auto" and parts == {"basis", "textures"}:
        return TexturedSubspaces()
    if not isinstance(metric, str) or metric not in _BY_NAME:
        raise InputError(f"Unknown metric {metric!r}. Choose {', '.join(_BY_NAME)}, or a Space.")
    return _BY_NAME[metric]()
