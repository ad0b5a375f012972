"""Remove the shift between subjects, sites, years or regions, without labels."""

import copy
import math
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.frame import Frame
from riemdask.features.base import OnSpace, Transformer, require
from riemdask.geometry.space import Point, Space
from riemdask.geometry.spd import PositiveDefinite
from riemdask.points import map_parts, parts_of, stack
from riemdask.stats.centres import TOLERANCE, Centre, group_centres
from riemdask.stats.screening import encode, screen
from riemdask.status import Status

_METHODS = ("zscore", "recenter", "rescale")
# The points of a larger cube are estimated again in each pass, so there should be few passes.
_MOST_KEPT, _NEAR_ENOUGH = 2**30, 0.01

type _Table = dict[int, tuple[Point, float]]
"""The centre and the dispersion of each group."""


class Align(OnSpace, Transformer):
    """Bring the points (..., p, p) of each domain to a common centre and spread.

    With M a domain's mean and s² its mean squared distance from M (Mellot, Collas, Rodrigues,
    Engemann and Gramfort 2023):

    - ``"zscore"``: X ↦ D^−½ X D^−½ with D = diag X, each matrix alone;
    - ``"recenter"``: X ↦ M^−½ X M^−½, so that the mean becomes I;
    - ``"rescale"``: re-center, then X ↦ X^(1/s), so that the dispersion becomes 1.

    A domain seen in `fit` keeps its statistics. Any other is aligned on its own, over all its
    items: `transform` then computes at once. Each `frequency` of a filter bank is aligned apart.
    In `predict_map`, the cube or each of its zones is a new domain.

    Parameters
    ----------
    method
    domain
        The coordinate that names each item's domain. Without one, the input of each call is one
        new domain, unless the call is given `domains`.
    metric
        The name of a metric, or a `Space`. Other spaces than SPD are re-centered by two geodesic
        reflections, which is an isometry wherever the space is symmetric.

    Attributes
    ----------
    domains_
        The names of the training domains, or None.
    centres_, dispersions_
        Of each domain, and within it each frequency.
    """

    def __init__(
        self, method: str = "recenter", domain: str | None = None, metric: str | Space = "auto"
    ) -> None:
        self.method = method
        self.domain = domain
        self.metric = metric

    def frame(self, X: Any) -> Frame:
        require(
            self.method in _METHODS, f"Unknown method {self.method!r}. Choose among {_METHODS}."
        )
        require(
            self.method != "zscore" or isinstance(self.space, PositiveDefinite),
            "The method 'zscore' is for matrices. Choose 'recenter' or 'rescale'.",
        )
        return super().frame(X)

    def fit(self, X: AnyArray, y: Any = None, domains: Any = None) -> Self:
        """Find the statistics of all domains and frequencies, in the same passes."""
        frame = self._learn_space(X)
        if self.method != "zscore":
            names, bands, groups = self._groups(frame, domains)
            table = self._measure(frame.collect(group=groups), names, bands, known={})
            centres = stack([centre for centre, _ in table.values()])
            middle = self.space.start(centres, np.full(len(centres), 1 / len(centres)))
            self.domains_, self.frequencies_, self.centres_ = names, bands, centres
            self.dispersions_ = np.array([dispersion for _, dispersion in table.values()])
            self.target_ = self.space.origin(middle)
        self._learn_channels(frame)
        return self

    def fit_transform(self, X: AnyArray, y: Any = None, domains: Any = None) -> AnyArray:
        """`fit`, then align the same items; lazily if they are lazy."""
        return self.fit(X, domains=domains)._align(X, domains, fitted=True)

    def transform(self, X: AnyArray, domains: Any = None) -> AnyArray:
        """Align each item with its domain's statistics."""
        return self._align(X, domains, fitted=False)

    def _align(self, X: AnyArray, domains: Any, fitted: bool) -> AnyArray:
        frame, table, groups = self._matched(X), {}, None
        if self.method != "zscore":
            names, bands, groups = self._groups(frame, domains)
            require(
                names is not None or self.domains_ is None,
                "Align was fitted with domains, and is given none. Pass domains=, or let them "
                "travel as a coordinate: Align(domain='subject') and as_items(X, subject=...).",
            )
            known = self._known(names, bands) if fitted or self.domains_ is not None else {}
            table = self._measure(frame.collect(group=groups), names, bands, known)
        result, axes = (
            frame.collect(group=groups).map(self._using(table).apply).result(),
            self._axes(frame),
        )
        return frame.wrap(result, tuple(axes), axes)

    def for_pixels(self, points: Collection) -> Self:
        """A copy for the pixels of a map, whose column "group" holds their zones, if any."""
        if self.method == "zscore":
            return self._using({})
        keep = points.nbytes <= _MOST_KEPT
        tolerance = TOLERANCE if keep else _NEAR_ENOUGH
        centres = group_centres(points, self.space, tolerance, warn=False, keep=keep)
        table = {
            g: (c.point, c.dispersion) for g, c in centres.items() if _is_alignable(self.space, c)
        }
        require(bool(table), "No zone has two valid pixels that differ, so none can be aligned.")
        return self._using(table)

    def apply(self, block: Block) -> Block:
        if self.method == "zscore":
            return _correlations(block)
        space = self.space
        block = screen(space, block)
        aligned = map_parts(
            lambda part, centres: np.empty(part.shape, np.result_type(part, centres)),
            *(block.values, self.centres_),
        )
        unknown = np.zeros(len(block), bool)
        for group, members in replace(block, index=np.arange(len(block))).good().split("group"):
            if group not in self._table:
                unknown[members.index] = True
                continue
            centre, dispersion = self._table[group]
            factor = dispersion**-0.5 if self.method == "rescale" else 1.0
            moved = space.align(members.values, centre, self.target_, factor)
            for whole, part in zip(parts_of(aligned), parts_of(moved), strict=True):
                whole[members.index] = part
        return block.flag(unknown, Status.NO_DOMAIN).holding(aligned)

    def _using(self, table: _Table) -> Self:
        bound = copy.copy(self)
        bound._table = table
        return bound

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {dim: frame.channels if "channel" in dim else None for dim in frame.dims}

    def _groups(self, frame: Frame, domains: Any) -> tuple[Array | None, list[Any], Array | None]:
        """The domains' names, the frequencies, and each item's group: domain, then frequency."""
        domains = self.domain if domains is None else domains
        bands: list[Any] = [None]
        within: Any = 0
        if frame.labelled is not None and "frequency" in frame.item_dims:
            frequencies = frame.labelled["frequency"]
            bands = frequencies.to_numpy().tolist()
            within = frame.per_item(frequencies.copy(data=np.arange(len(bands))), "frequencies")
            if np.shape(domains) == frame.shape[:1] and not hasattr(domains, "dims"):
                domains = type(frequencies)(domains, dims=frame.item_dims[:1])
        elif len(frame.shape) > 1 and np.shape(domains) == frame.shape[:1] and not frame.item_dims:
            bands = list(range(math.prod(frame.shape[1:])))
            within = np.reshape(bands, frame.shape[1:])
            domains = np.repeat(domains, len(bands)).reshape(frame.shape)
        if domains is None:
            return None, bands, within if np.ndim(within) else None
        names, codes = encode(frame.per_item(domains, "domains"), "domains")
        return names, bands, codes * len(bands) + within

    def _known(self, names: Array | None, bands: list[Any]) -> _Table:
        def keys(names: Array | None, bands: list[Any]) -> list[tuple[Any, Any]]:
            return [(name, band) for name in _listed(names) for band in bands]

        stored = {key: n for n, key in enumerate(keys(self.domains_, self.frequencies_))}
        return {
            group: (self.centres_[stored[key]], self.dispersions_[stored[key]])
            for group, key in enumerate(keys(names, bands))
            if key in stored
        }

    def _measure(
        self, points: Collection, names: Array | None, bands: list[Any], known: _Table
    ) -> _Table:
        """`known`, with the statistics of all the other groups."""
        listed = _listed(names)
        new = [group for group in range(len(listed) * len(bands)) if group not in known]
        if not new or (hasattr(self, "target_") and not points.size):
            return known
        only_new = points.map(partial(_weigh_only, new)) if known else points
        centres = group_centres(only_new, self.space, warn=False)
        for group in new:
            owner = "The input" if names is None else f"The domain {listed[group // len(bands)]!r}"
            require(
                group in centres and _is_alignable(self.space, centres[group]),
                f"{owner} has fewer than two usable items that differ. Aligned on itself, it "
                "would lose all its signal: pass its items together, or leave it out.",
            )
        return known | {group: (centres[group].point, centres[group].dispersion) for group in new}


def _listed(names: Array | None) -> list[Any]:
    return [None] if names is None else list(names.tolist())


def _is_alignable(space: Space, centre: Centre) -> bool:
    """Whether the spread is more than the rounding of copies of one point."""
    nudged = map_parts(lambda part: part * (1 + 1e-10), centre.point[None])
    return bool(centre.count > 1 and centre.dispersion > space.divergence(nudged, centre.point)[0])


def _weigh_only(groups: list[int], block: Block) -> Block:
    weights = np.isin(block.columns["group"], groups).astype(float)
    return replace(block, columns={**block.columns, "weight": weights})


def _correlations(block: Block) -> Block:
    variances = np.einsum("nii->ni", block.values).real.astype(float)
    block = block.flag(~np.isfinite(block.values).all(axis=(1, 2)), Status.NO_DATA)
    block = block.flag((variances <= 0).any(axis=1), Status.CONSTANT)
    scales = np.where(block.status[:, None] == 0, variances, np.nan) ** -0.5
    return block.holding(block.values * scales[:, :, None] * scales[:, None, :])
