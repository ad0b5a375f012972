"""Regression across domains that differ both in their matrices and in their mean target."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.linalg
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.errors import require, warn
from riemdask.features.bands import OnBands
from riemdask.geometry.banded import Banded
from riemdask.geometry.riemann import AffineInvariant, coth_gains
from riemdask.geometry.space import Space
from riemdask.geometry.spd import power
from riemdask.kernels import spectral
from riemdask.kernels.hermitian import adjoint, pack
from riemdask.learn.domains import Domain, domain_codes, known_means
from riemdask.learn.intercept import penalty_within_domains
from riemdask.learn.ridge import MAX_SIDE
from riemdask.stats.centres import group_centres
from riemdask.stats.screening import measurements, screen

MAX_BYTES = 8 * 2**30
_MOST_STEPS = 150

type _Domains = dict[int, tuple[Array, float]]
"""The centres (frequency, p, p) and the α of each group."""


class GOPSA(RegressorMixin, OnBands):
    """Predict a number from matrices (..., p, p), moving each domain part of the way to I.

    With M a domain's mean, z = log(M^(−α/2) X M^(−α/2)) and the prediction is zᵀb, with no
    intercept. Training finds a ridge b and an α in (0, 1) for each domain. A new domain gets the α
    at which its predictions have its known mean (Mellot, Collas, Chevallier, Gramfort and Engemann
    2024). All frequencies share their domain's α.

    Parameters
    ----------
    domain
        The coordinate that names each item's domain; None for one domain.
    label_means
        The mean target of each new domain, by name.
    penalty
        Of the ridge. By default, the one that leave-one-out prefers within the domains.
    level
        What is left of M carries a domain's mean target, so the paper's results depend on the unit.
        Here matrices are scaled so that the training means have this mean log eigenvalue. Far from
        0, it lets α stay near 1. None keeps the unit.

    Attributes
    ----------
    domains_, alphas_, centres_
        The names of the training domains, and the α and the means M of each.
    coef_, penalty_
        b (feature,), and the penalty that was used.
    """

    def __init__(
        self,
        domain: Domain = "site",
        label_means: Mapping[Any, float] | None = None,
        penalty: float | None = None,
        *,
        level: float | None = -30.0,
    ) -> None:
        self.domain = domain
        self.label_means = label_means
        self.penalty = penalty
        self.level = level

    @property
    def _space(self) -> Space:
        space = AffineInvariant()
        return Banded(space, self.frequencies_) if self.frequencies_ else space

    def fit(self, X: AnyArray, y: Any) -> Self:
        """Each step of the search takes one pass over the matrices."""
        require(self.penalty is None or self.penalty > 0, "The penalty must be positive.")
        frame = self._learn_bands(X)
        names, codes = domain_codes(frame, self.domain)
        items = frame.collect(group=codes, target=measurements(frame, y))
        width = len(self.frequencies_ or [0]) * frame.width * (frame.width + 1) // 2
        require(
            16 * items.size * width <= MAX_BYTES and min(items.size, width) <= MAX_SIDE,
            f"{items.size:,} items of {width:,} features are past the limit of GOPSA. Lower the "
            "rank, use fewer bands, or take whole recordings as items.",
        )
        with items.map(partial(screen, self._space)).kept() as kept:
            centres = self._centres(kept, dict(enumerate(names)), warn=True)
            self.centres_ = np.array(list(centres.values()))
            logs = np.linalg.slogdet(self.centres_)[1].mean(axis=0) / frame.width
            self.shifts_ = 0 * logs if self.level is None else self.level - logs
            self._search(kept)
        self.domains_ = names
        self._learn_channels(frame)
        return self

    def _centres(self, items: Collection, names: dict[int, Any], warn: bool) -> dict[int, Array]:
        found = group_centres(items, self._space, warn=warn)
        for group, name in names.items():
            require(
                group in found and found[group].count > 1,
                f"The domain {name!r} has fewer than two usable items. Leave it out.",
            )
        points = {group: found[group].point for group in names}
        return {g: np.moveaxis(np.atleast_3d(point), -1, 0) for g, point in points.items()}

    def _search(self, items: Collection) -> None:
        self.penalty_ = self.penalty or 0.0

        def objective(gammas: Array) -> tuple[float, Array]:
            self.alphas_ = expit(gammas)
            domains = dict(enumerate(zip(self.centres_, self.alphas_, strict=True)))
            block = items.map(partial(self._transported, domains)).gathered().source.good()
            (z, slopes), y = block.values.transpose(1, 0, 2), block.columns["target"]
            self.penalty_ = self.penalty_ or penalty_within_domains(replace(block, values=z), y)
            self.coef_, pull = _ridge(z, y, self.penalty_)
            errors, scale = y - z @ self.coef_, len(y) * (y.var() or 1)
            each = errors * (slopes @ (self.coef_ + pull)) - (z @ pull) * (slopes @ self.coef_)
            gradient = (
                -2 * self.alphas_ * (1 - self.alphas_) * np.bincount(block.columns["group"], each)
            )
            return errors @ errors / scale, gradient / scale

        options = {"maxiter": _MOST_STEPS, "ftol": 1e-6, "gtol": 1e-6}
        start = np.zeros(len(self.centres_))
        found = minimize(objective, start, (), "L-BFGS-B", True, options=options)
        objective(found.x)
        if found.nit >= _MOST_STEPS:
            warn(
                f"GOPSA's gradient is still {abs(found.jac).max():.2g} after {found.nit} steps. "
                "Raise the penalty.",
                ConvergenceWarning,
            )

    def _transported(self, domains: _Domains, block: Block) -> Block:
        """Values (item, 2, feature): z, and its derivative by α."""
        size, bands = block.values.shape[1], len(self.shifts_)
        width = size**2 if self.centres_.dtype.kind == "c" else size * (size + 1) // 2
        values = np.zeros((len(block), 2, bands, width))
        for group, members in replace(block, index=np.arange(len(block))).good().split("group"):
            if group not in domains:
                continue
            centres, alpha = domains[group]
            for band, (centre, shift) in enumerate(zip(centres, self.shifts_, strict=True)):
                matrices = self._by_band(members)[:, band]
                spectrum, axes = spectral.eigh(matrices, power(centre, -alpha / 2))
                logs = spectral.floored_logs(spectrum) + (1 - alpha) * shift
                pull = spectral.logm(centre[None])[0] + shift * np.eye(size)
                slope = axes @ (coth_gains(logs) * (adjoint(axes) @ pull @ axes)) @ adjoint(axes)
                values[members.index, 0, band] = pack(axes * logs[:, None] @ adjoint(axes))
                values[members.index, 1, band] = -pack(slope)
        return block.holding(values.reshape(len(block), 2, bands * width))

    def predict(self, X: AnyArray, label_means: Mapping[Any, float] | None = None) -> AnyArray:
        """The number for each item. New domains are adapted at once; the rest is lazy.

        `label_means` adds to those of the constructor.
        """
        frame = self._matched(X)
        names, codes = domain_codes(frame, self.domain)
        fitted = dict(
            zip(self.domains_, zip(self.centres_, self.alphas_, strict=True), strict=True)
        )
        domains = {group: fitted[name] for group, name in enumerate(names) if name in fitted}
        items = frame.collect(group=codes).map(partial(screen, self._space))
        if new := {group: name for group, name in enumerate(names) if name not in fitted}:
            means = known_means(list(new.values()), self.label_means, label_means)
            with items.kept() as kept:
                domains |= self._adapted(kept, new, means)
        return frame.wrap(items.map(partial(copy.copy(self)._estimate, domains)).result())

    def _estimate(self, domains: _Domains, block: Block) -> Block:
        moved = self._transported(domains, block)
        return moved.holding(moved.values[:, 0] @ self.coef_)

    def _sums(self, domains: _Domains, block: Block) -> dict[int, Array]:
        moved = self._transported(domains, block).good().split("group")
        return {g: np.append(part.values.sum(axis=0) @ self.coef_, len(part)) for g, part in moved}

    def _adapted(self, items: Collection, names: dict[int, Any], means: Array) -> _Domains:
        """By Newton's method: the mean prediction is almost linear in α."""
        centres, alphas = self._centres(items, names, warn=False), np.full(len(names), 0.5)
        for _ in range(_MOST_STEPS):
            domains = {g: (centres[g], alpha) for g, alpha in zip(names, alphas, strict=True)}
            sums = items.reduce(partial(self._sums, domains), "adapting")
            total, slope, count = np.array([sums[group] for group in names]).T
            gaps, previous = total / count - means, alphas
            alphas = np.clip(alphas - gaps * count / np.where(slope, slope, np.inf), 0, 1)
            if abs(alphas - previous).max() < 1e-10:
                break
        for name, gap, mean in zip(names.values(), gaps, means, strict=True):
            if abs(gap) > 1e-6 * (abs(mean) + abs(mean + gap)):
                warn(
                    f"No α gives the domain {name!r} its mean target {mean:g}; the nearest is "
                    f"{mean + gap:g}. Check that mean, or use DomainIntercept.",
                    ConvergenceWarning,
                )
        return domains


def _ridge(z: Array, y: Array, penalty: float) -> tuple[Array, Array]:
    """b = G⁻¹Zᵀy and λG⁻¹b, with G = ZᵀZ + λI."""
    wide = len(z) < z.shape[1]
    gram = z @ z.T if wide else z.T @ z
    gram[np.diag_indices(len(gram))] += penalty
    solve = partial(scipy.linalg.lu_solve, scipy.linalg.lu_factor(gram))
    first = solve(y if wide else y @ z)
    second = penalty * solve(first)
    return (first @ z, second @ z) if wide else (first, second)
