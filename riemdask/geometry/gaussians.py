"""Gaussians, and scaled mixtures of them, with the symmetrised Kullback–Leibler divergence."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.geometry.riemann import AffineInvariant
from riemdask.geometry.space import Assessment, Space, Sums, are_finite, as_features, weighted_sum
from riemdask.geometry.spd import congruence, power, whitener_of
from riemdask.geometry.textures import Textures, require_same_length
from riemdask.kernels.triangular import inverses
from riemdask.points import Points, in_double

_SETTLED, _MAX_SWEEPS = 1e-9, 200


class Gaussians(Space):
    """`Points` with a `location` μ (p,), a `scatter` Σ (p, p) and, optionally, `textures` τ (n,).

    They stand for n independent samples x_i ~ N(μ, τ_i Σ); without textures, for one with τ = 1.
    With Δ = μ₂ − μ₁, the mean of the two Kullback–Leibler divergences is::

        δ = ¼ ∑_i [(τ₁/τ₂) tr Σ₂⁻¹Σ₁ + (τ₂/τ₁) tr Σ₁⁻¹Σ₂ + Δᵀ(Σ₁⁻¹/τ₁ + Σ₂⁻¹/τ₂)Δ − 2p]

    Where textures are missing, the sum runs over the samples that both have, scaled up to n.
    `distance` returns δ as it is. The centre of mass takes one pass over the points. Collas,
    Breloy, Ren, Ginolhac and Ovarlez (2023).
    """

    dims = ()
    closed_form = one_pass = True
    has_distance = False

    def check(self, points: Points) -> None:
        parts = points.parts if isinstance(points, Points) else {}
        if parts.keys() - {"textures"} != {"location", "scatter"}:
            raise InputError("Expected the Points of NCMSG or Gaussian: a location and a scatter.")
        size = points.location.shape[1:]
        fitting = points.scatter.shape[1:] == 2 * size and _textures(points).ndim == 2
        if len(size) != 1 or not fitting or any(np.iscomplexobj(part) for part in parts.values()):
            raise InputError("Expected a real location (p,), scatter (p, p) and textures (n,).")

    def contains(self, points: Points) -> Array:
        inside: Array = AffineInvariant().contains(points.scatter) & are_finite(points.location)
        return inside & Textures().contains(_textures(points))

    def explain(self, point: Points) -> str:
        if AffineInvariant().contains(point.scatter[None])[0]:
            return Textures().explain(point.textures)
        return AffineInvariant().explain(point.scatter).replace("Covariance(", "Gaussian(")

    def magnitude(self, points: Points) -> Array:
        return AffineInvariant().magnitude(points.scatter)

    def divergence(self, points: Points, other: Points) -> Array:
        return self.divergences(points, other[None])[:, 0]

    def divergences(self, points: Points, others: Points) -> Array:
        return _Terms.of(points).divergences(_Terms.of(others), paired=False)

    def paired_divergence(self, points: Points, others: Points) -> Array:
        return _Terms.of(points).divergences(_Terms.of(others), paired=True)

    def sums(self, points: Points, weights: Array, centre: Points | None) -> Sums:
        return (_Sums.of(points, weights),)

    def assess(self, centre: Points | None, means: Sums) -> Assessment:
        assessment: Assessment = means[0].centre()
        return assessment


def _textures(points: Points) -> Array:
    return np.asarray(points.parts.get("textures", np.ones((len(points), 1))))


@dataclass(frozen=True)
class _Terms:
    """What the divergence takes of each point. The last three are 0 for a missing sample."""

    location: Array
    scatter: Array
    precision: Array
    present: Array
    textures: Array
    inverses: Array

    @classmethod
    def of(cls, points: Points) -> Self:
        precision, points = inverses(points.scatter), in_double(points)
        textures = _textures(points)
        present = Textures().present(textures)
        textures = np.where(present == 1, textures, 1)
        location = np.where(np.isfinite(points.location), points.location, np.nan)
        return cls(
            location, points.scatter, precision, present, present * textures, present / textures
        )

    def divergences(self, other: Self, paired: bool) -> Array:
        require_same_length(self.textures, other.textures)

        def dot(a: Array, b: Array) -> Array:
            a, b = as_features(a), as_features(b)
            products: Array = np.vecdot(a, b)[:, None] if paired else a @ b.T
            return products

        def mahalanobis(own: _Terms, a: Array, b: Array) -> Array:
            """(a − b)ᵀΣ⁻¹(a − b) with the Σ of a, as products."""
            pulls = np.matvec(own.precision, a)
            squares = dot(own.precision, b[:, :, None] * b[:, None])
            forms: Array = squares - 2 * dot(pulls, b) + np.vecdot(pulls, a)[:, None]
            return forms

        origin = other.location if paired else np.nan_to_num(other.location[:1]).sum(axis=0)
        mine, theirs = self.location - origin, other.location - origin
        back = mahalanobis(other, theirs, mine)
        with np.errstate(invalid="ignore"):
            total = (
                dot(self.textures, other.inverses) * dot(self.scatter, other.precision)
                + dot(self.inverses, other.textures) * dot(self.precision, other.scatter)
                + dot(self.inverses, other.present) * mahalanobis(self, mine, theirs)
                + dot(self.present, other.inverses) * (back if paired else back.T)
            ) / dot(self.present, other.present)
        table: Array = np.maximum(total - 2 * mine.shape[1], 0) * (self.present.shape[1] / 4)
        return table[:, 0] if paired else table


@dataclass(frozen=True)
class _Sums:
    """All that the centre needs of its members: sums for each sample i, with d = μ − origin.

    Each block counts from its own origin, so that large locations cause no cancellation.
    """

    origin: Array
    textured: bool
    shares: Array
    """∑ 1"""
    offsets: Array
    """∑ d"""
    moments: Array
    """∑ τ_i Σ + d dᵀ"""
    precisions: Array
    """∑ Σ⁻¹/τ_i"""
    pull: Array
    """∑ Σ⁻¹d/τ_i, summed over i too"""
    energy: float
    """∑ dᵀΣ⁻¹d/τ_i, summed over i too"""

    @classmethod
    def of(cls, points: Points, weights: Array) -> Self:
        terms = _Terms.of(points)
        origin, scaled = terms.location[0], (weights / terms.present.mean(axis=1))[:, None]
        present, shrunk = scaled * terms.present, scaled * terms.inverses
        gaps = terms.location - origin
        pulls = np.matvec(terms.precision, gaps) * shrunk.sum(axis=1, keepdims=True)
        moments = weighted_sum((scaled * terms.textures).T, terms.scatter)
        moments += weighted_sum(present.T, gaps[:, :, None] * gaps[:, None])
        precisions = weighted_sum(shrunk.T, terms.precision)
        sums = present.sum(axis=0), present.T @ gaps, moments, precisions, pulls.sum(axis=0)
        return cls(origin, "textures" in points.parts, *sums, float(np.vdot(pulls, gaps)))

    def around(self, origin: Array) -> Self:
        """The same sums, counted from another origin."""
        shift = self.origin - origin
        offsets = self.offsets + self.shares[:, None] * shift
        pull = self.pull + self.precisions.sum(axis=0) @ shift
        cross = (offsets + self.offsets)[:, :, None] * shift / 2
        energy = self.energy + (self.pull + pull) @ shift
        moments = self.moments + cross + cross.mT
        return replace(
            self, origin=origin, offsets=offsets, moments=moments, pull=pull, energy=energy
        )

    def __add__(self, other: Self) -> Self:
        other = other.around(self.origin)
        return replace(self, **{k: getattr(self, k) + getattr(other, k) for k in _ADDED})

    def __truediv__(self, weight: float) -> Self:
        return replace(self, **{name: getattr(self, name) / weight for name in _ADDED})

    def centre(self) -> Assessment:
        """Minimise the mean divergence exactly in Σ, τ and μ in turn."""
        seen, size = self.shares > 0, len(self.origin)
        sums = replace(self, **{name: getattr(self, name)[seen] for name in _ADDED[:4]})
        sums = sums.around(self.origin + sums.offsets.sum(axis=0) / sums.shares.sum())
        textures, total = np.ones(seen.sum()), sums.precisions.sum(axis=0)
        for _ in range(_MAX_SWEEPS):
            # Σ solves ΣAΣ = B.
            factor = np.linalg.cholesky(weighted_sum(textures, sums.precisions))
            root = power(congruence(factor.T, weighted_sum(1 / textures, sums.moments)), 0.5)
            scatter = congruence(np.linalg.inv(factor).T, root)
            whitener = whitener_of(scatter)
            precision = whitener.T @ whitener
            a, b = (
                as_features(sums.precisions) @ scatter.ravel(),
                as_features(sums.moments) @ precision.ravel(),
            )
            previous, textures = textures, np.sqrt(b / a)
            spread = 2 * textures @ a + sums.energy - 2 * size * sums.shares.sum()
            pull = sums.pull + precision @ (sums.offsets.T @ (1 / textures))
            move = np.linalg.solve(total + sums.shares @ (1 / textures) * precision, pull)
            sums = sums.around(sums.origin + move)
            change = max(abs(textures / previous - 1).max(), float(np.linalg.norm(whitener @ move)))
            if change < _SETTLED:
                break
        level = np.exp(np.log(textures).mean())
        parts = {"location": sums.origin, "scatter": scatter * level}
        if self.textured:
            parts["textures"] = np.full(len(seen), np.nan)
            parts["textures"][seen] = textures / level
        return Points(parts, 0), change, max(float(spread) / 4, 0.0)


_ADDED = ("shares", "offsets", "moments", "precisions", "pull", "energy")
