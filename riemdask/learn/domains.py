"""The subjects, sessions or sites that items belong to."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import Array, as_list
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.stats.screening import encode
from riemdask.storage.cells import spelling_key

type Domain = str | Sequence[str] | None
"""The name of a coordinate, or of several that tell domains apart together."""


def domain_names(frame: Frame, domain: str | Sequence[str]) -> Array:
    """The name of each item's domain, such as "sub-01/2" for a subject and a session."""
    first, *others = as_list(domain)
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


def domains_and_bands(frame: Frame, domains: Any) -> tuple[Array | None, list[Any], Array | None]:
    """The domains' names, the frequencies, and each item's group: domain, then frequency."""
    bands: list[Any] = [None]
    within: Any = 0
    if frame.labelled is not None and "frequency" in frame.item_dims:
        frequencies = frame.labelled["frequency"]
        bands = frequencies.to_numpy().tolist()
        within = frame.per_item(frequencies.copy(data=np.arange(len(bands))), "frequencies")
        if np.shape(domains) == frame.shape[:1] and not hasattr(domains, "dims"):
            domains = xr.DataArray(domains, dims=frame.item_dims[:1])
    elif len(frame.shape) > 1 and np.shape(domains) == frame.shape[:1] and not frame.item_dims:
        bands = list(range(math.prod(frame.shape[1:])))
        within = np.reshape(bands, frame.shape[1:])
        domains = np.repeat(domains, len(bands)).reshape(frame.shape)
    if domains is None:
        return None, bands, within if np.ndim(within) else None
    names, codes = encode(frame.per_item(domains, "domains"), "domains")
    return names, bands, codes * len(bands) + within
