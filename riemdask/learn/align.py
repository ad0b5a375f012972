"""Remove the shift between subjects, sites, years or regions, without labels."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.features.base import OnSpace, Transformer
from riemdask.geometry.space import Point, Space, as_features, from_features
from riemdask.geometry.spd import PositiveDefinite
from riemdask.learn.domains import Domain, domain_names, domains_and_bands
from riemdask.learn.rotation import Rotating
from riemdask.points import map_parts, parts_of, stack
from riemdask.stats.centres import TOLERANCE, Centre, group_centres
from riemdask.stats.screening import screen
from riemdask.status import Status

_ROTATIONS = ("paired", "unpaired")
_METHODS = ("zscore", "recenter", "rescale", *_ROTATIONS)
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
    - ``"rescale"``: re-center, then X ↦ X^(1/s), so that the dispersion becomes 1;
    - ``"paired"``: re-scale, then rotate the tangent vectors so that they best match those of the
      same subjects in the reference domain;
    - ``"unpaired"``: re-scale, then turn them onto their principal axes. This does harm unless
      those axes are distinct and mean the same in all domains.

    A domain seen in `fit` keeps its statistics. Any other is aligned on its own, over all its
    items: `transform` then computes at once. Each `frequency` of a filter bank is aligned apart.
    In `predict_map`, the cube or each of its zones is a new domain.

    Parameters
    ----------
    method
        One of the five above.
    domain
        The coordinate that names each item's domain, or several: ``("subject", "session")``.
        Without one, the input of each call is one new domain, unless the call is given `domains`.
    metric
        The name of a metric, or a `Space`. Other spaces than SPD are re-centered by two geodesic
        reflections, which is an isometry wherever the space is symmetric.
    reference
        For rotations: the training domain that the others are turned towards; the first by default.
    pair
        For ``"paired"``: the coordinate that matches items across domains; by default their order.

    Attributes
    ----------
    domains_
        The names of the training domains, or None.
    centres_, dispersions_
        Of each domain, and within it each frequency.
    """

    joins_bands = False

    def __init__(
        self,
        method: str = "recenter",
        domain: Domain = None,
        metric: str | Space = "auto",
        *,
        reference: Any = None,
        pair: str | None = None,
    ) -> None:
        self.method = method
        self.domain = domain
        self.metric = metric
        self.reference = reference
        self.pair = pair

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
        self.check_targets(X, y)
        if self.method != "zscore":
            names, bands, groups = self._groups(frame, domains)
            table = self._measure(frame.collect(group=groups), names, bands, known={})
            centres = stack([centre for centre, _ in table.values()])
            middle = self.space.start(centres, np.full(len(centres), 1 / len(centres)))
            self.domains_, self.frequencies_, self.centres_ = names, bands, centres
            self.dispersions_ = np.array([dispersion for _, dispersion in table.values()])
            self.target_ = self.space.origin(middle)
            if self.method in _ROTATIONS:
                rotating = self._rotating(frame, groups, table)
                self.anchors_, self.pairs_ = rotating.anchors(self._reference_groups())
                turns = rotating.towards(self.anchors_, self.pairs_, table)
                self.rotations_ = np.array([turns[group] for group in table])
        self._learn_channels(frame)
        return self

    def check_targets(self, X: AnyArray, y: Any) -> None:
        """Raise if the targets differ only between the domains, which aligning would erase."""
        frame, has_domains = self.frame(X), self.domain and self.method != "zscore"
        if y is None or not has_domains or np.shape(y) != frame.shape[:1]:
            return
        names = domain_names(frame, self.domain or ()).reshape(len(y), -1)[:, 0]
        spread = pd.Series(np.asarray(y)).groupby(names).agg(["nunique", "size"])
        require(
            len(spread) < 2 or spread["nunique"].max() > 1 or spread["size"].max() < 2,
            f"The target is constant within each {self.domain}, so aligning those would erase it. "
            "Align a larger domain, such as the site, or none.",
        )

    def fit_transform(self, X: AnyArray, y: Any = None, domains: Any = None) -> AnyArray:
        """`fit`, then align the same items; lazily if they are lazy."""
        return self.fit(X, y, domains)._align(X, domains, fitted=True)

    def transform(self, X: AnyArray, domains: Any = None) -> AnyArray:
        """Align each item with its domain's statistics."""
        return self._align(X, domains, fitted=False)

    def _align(self, X: AnyArray, domains: Any, fitted: bool) -> AnyArray:
        frame, table, groups, turns = self._matched(X), {}, None, {}
        if self.method != "zscore":
            names, bands, groups = self._groups(frame, domains)
            require(
                names is not None or self.domains_ is None,
                "Align was fitted with domains, and is given none. Pass domains=, or let them "
                "travel as a coordinate: Align(domain='subject') and as_items(X, subject=...).",
            )
            stored = self._stored(names, bands) if fitted or self.domains_ is not None else {}
            known = {group: (self.centres_[n], self.dispersions_[n]) for group, n in stored.items()}
            table = self._measure(frame.collect(group=groups), names, bands, known)
            if self.method in _ROTATIONS:
                require(
                    bands == self.frequencies_, "Pass the frequencies of the fit, in their order."
                )
                turns = {group: self.rotations_[n] for group, n in stored.items()}
                if new := {group: table[group] for group in table.keys() - turns.keys()}:
                    rotating = self._rotating(frame, groups, new)
                    turns |= rotating.towards(self.anchors_, self.pairs_, new)
        result = frame.collect(group=groups).map(self._using(table, turns).apply).result()
        axes = self._axes(frame)
        return frame.wrap(result, tuple(axes), axes)

    def for_pixels(self, points: Collection) -> Self:
        """A copy for the pixels of a map, whose column "group" holds their zones, if any."""
        if self.method == "zscore":
            return self._using({})
        require(self.method not in _ROTATIONS, "Maps take no rotation. Choose 'recenter'.")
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
            factor = dispersion**-0.5 if self.method != "recenter" else 1.0
            moved = space.align(members.values, centre, self.target_, factor)
            if group in self._rotations:
                vectors = space.log(moved, self.target_)
                turned = as_features(vectors) @ self._rotations[group]
                moved = space.exp(from_features(turned, vectors), self.target_)
            for whole, part in zip(parts_of(aligned), parts_of(moved), strict=True):
                whole[members.index] = part
        return block.flag(unknown, Status.NO_DOMAIN).holding(aligned)

    def _using(self, table: _Table, rotations: dict[int, Array] | None = None) -> Self:
        bound = copy.copy(self)
        bound._table, bound._rotations = table, rotations or {}
        return bound

    def _rotating(self, frame: Frame, groups: Array | None, table: _Table) -> Rotating:
        aligning = self._using(table)

        def vectors(block: Block) -> Block:
            moved = aligning.apply(block)
            return moved.holding(as_features(aligning.space.log(moved.values, aligning.target_)))

        groups = np.zeros(frame.shape, int) if groups is None else groups
        return Rotating(frame, groups, vectors, self.method == "paired", self.pair)

    def _reference_groups(self) -> range:
        listed, bands = _listed(self.domains_), len(self.frequencies_)
        require(
            self.reference is None or self.reference in listed,
            f"The reference {self.reference!r} is no training domain. Choose among {listed[:10]}.",
        )
        first = 0 if self.reference is None else listed.index(self.reference) * bands
        return range(first, first + bands)

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {dim: frame.channels if "channel" in dim else None for dim in frame.dims}

    def _groups(self, frame: Frame, domains: Any) -> tuple[Array | None, list[Any], Array | None]:
        if domains is None and self.domain is not None:
            domains = domain_names(frame, self.domain)
        return domains_and_bands(frame, domains)

    def _stored(self, names: Array | None, bands: list[Any]) -> dict[int, int]:
        """For each group that the fit has seen, the place of its statistics."""

        def keys(names: Array | None, bands: list[Any]) -> list[tuple[Any, Any]]:
            return [(name, band) for name in _listed(names) for band in bands]

        stored = {key: n for n, key in enumerate(keys(self.domains_, self.frequencies_))}
        return {group: stored[key] for group, key in enumerate(keys(names, bands)) if key in stored}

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
