"""The subjects, sessions or sites that items belong to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.engine.frame import Frame
from riemdask.features.base import require
from riemdask.stats.screening import encode
from riemdask.storage.cells import spelling_key

type Domain = str | Sequence[str] | None
"""The name of a coordinate, or of several that tell domains apart together."""


def domain_names(frame: Frame, domain: str | Sequence[str]) -> Array:
    """The name of each item's domain, such as "sub-01/2" for a subject and a session."""
    first, *others = [domain] if isinstance(domain, str) else domain
    names = frame.per_item(first, "domains")
    for other in others:
        names = names.astype(str) + "/" + frame.per_item(other, "domains").astype(str)
    return names


def domain_codes(frame: Frame, domain: Domain) -> tuple[list[Any], Array]:
    """The domains' names, and each item's place among them. None is one domain of that name."""
    if domain is None:
        return [None], np.zeros(frame.shape, np.int64)
    names, codes = encode(domain_names(frame, domain), "domains")
    return names.tolist(), codes


def means_by_domain(values: Array, codes: Array) -> Array:
    """The mean of the values with each code."""
    means: Array = np.bincount(codes.ravel(), values.ravel()) / np.bincount(codes.ravel()).clip(1)
    return means


def known_means(names: Sequence[Any], *tables: Mapping[Any, float] | None) -> Array:
    """The mean target of each domain, from the last table that has it."""
    known = {spelling_key(name): mean for table in tables for name, mean in (table or {}).items()}
    means = np.array([known.get(spelling_key(name), np.nan) for name in names], float)
    for name, mean in zip(names, means, strict=True):
        require(
            np.isfinite(mean),
            f"The domain {name!r} is new, so its mean target is needed. Pass "
            f"label_means={{{name!r}: ...}} (--label-mean on the command line).",
        )
    return means
