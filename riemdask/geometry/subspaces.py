"""A subspace with one texture per sample, as heteroscedastic PCA gives."""

from typing import Self

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.geometry.grassmann import Grassmann
from riemdask.geometry.product import Product
from riemdask.geometry.textures import Textures
from riemdask.points import Points

_PARTNERS = 32
_NEGLIGIBLE = 1e-100


class TexturedSubspaces(Product):
    """`Points` with a `basis` (p, k) and `textures` (n,), and with φ the principal angles::

        d² = (1 − γ) ∑ φ² / C_U + γ ‖log τ₁ − log τ₂‖² / C_τ

    Collas, Bouchard, Breloy, Ginolhac, Ren and Ovarlez (2021).

    Parameters
    ----------
    gamma
        γ in [0, 1], the share of the textures.
    spreads
        (C_U, C_τ). By default an estimator takes each part's mean squared distance between its
        training points, and `distance` takes 1.
    """

    def __init__(self, gamma: float = 0.1, spreads: tuple[float, float] | None = None) -> None:
        if not 0 <= gamma <= 1 or (spreads is not None and not min(spreads) > 0):
            raise InputError("gamma must be from 0 to 1, and the spreads positive.")
        self.gamma = gamma
        self.spreads = spreads

    @property
    def spaces(self) -> dict[str, Grassmann | Textures]:  # type: ignore[override]
        return {"basis": Grassmann(), "textures": Textures()}

    @property
    def weights(self) -> dict[str, float]:  # type: ignore[override]
        shares = np.maximum([1 - self.gamma, self.gamma], _NEGLIGIBLE) / (self.spreads or 1)
        return dict(zip(self.spaces, shares.tolist(), strict=True))

    @property
    def needs_scaling(self) -> bool:  # type: ignore[override]
        return self.spreads is None

    def scaled(self, sample: Points) -> Self:
        # Each point meets the same number of others, so that an odd one counts no more than due.
        groups = [sample.basis[n : n + _PARTNERS] for n in range(0, len(sample), _PARTNERS)]
        pairs = sum(len(group) * (len(group) - 1) for group in groups) or 1
        means = Textures().sums(sample.textures, np.full(len(sample), 1 / len(sample)), None)
        spreads = (
            sum(Grassmann().divergences(group, group).sum() for group in groups) / pairs,
            2 * Textures().assess(None, means)[2],
        )
        # A part that does not vary has nothing to be scaled by.
        basis, texture = (float(spread) if spread > 1e-10 else 1.0 for spread in spreads)
        return type(self)(self.gamma, (basis, texture))

    def magnitude(self, points: Points) -> Array:
        return Textures().magnitude(points.textures)
