"""A signal subspace and a texture per sample, for each item."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from riemdask.arrays import Array
from riemdask.engine.block import Block, as_float
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.features.covariance import flag_degenerate
from riemdask.features.textured import TexturedModel
from riemdask.geometry.space import as_features, squared_norms
from riemdask.kernels.hermitian import adjoint
from riemdask.kernels.leading import leading_eigenpairs
from riemdask.optimize.subspace import SubspaceProblem
from riemdask.points import Points
from riemdask.status import Status

_NOISE_RULES = ("residual", "nonzero")
_ROUNDING = 1e-13


class HeteroscedasticPCA(TexturedModel):
    """Signals (..., channel, sample), real or complex, to a subspace and a power per sample.

    The samples are x_i ~ N(0, τ_i UUᴴ + σ²I), so weak ones count little for U. Sweeps alternate
    τ_i = max(‖Uᴴx_i‖²/k − σ², floor · σ²) with U = the first k eigenvectors of
    ∑ x_i x_iᴴ τ_i/(τ_i + σ²). With fewer samples than channels, they run on the Gram matrix.
    No mean is subtracted.

    The result is `Points` with an orthonormal `basis` (..., p, k) and `textures` (..., n), NaN for
    a missing sample. Their space is `TexturedSubspaces`. Collas, Bouchard, Breloy, Ginolhac, Ren
    and Ovarlez (2021).

    Parameters
    ----------
    rank
        k, below both the number of channels and that of samples.
    noise
        σ², or how to estimate it for each item from what plain PCA leaves: ``"residual"`` divides
        that energy by its (p − k)(n − k) degrees of freedom. ``"nonzero"`` is the mean of the
        remaining non-zero eigenvalues, as in the authors' software; it is too high if n < p.
    floor
        The least texture, over σ². At low signal power, it decides much of the texture distances.
    solver
        ``"sweeps"``; or ``"steepest"`` or ``"conjugate"`` for Fisher descent, item by item, which
        is far slower.
    tolerance, max_iter
        ‖U⁺U⁺ᴴ − UUᴴ‖/√k in a sweep, or the gradient norm of a descent, must fall below
        `tolerance` within `max_iter` iterations, or the item gets a status.
    """

    def __init__(
        self,
        rank: int = 5,
        *,
        noise: float | str = "residual",
        floor: float = 1e-10,
        solver: str = "sweeps",
        tolerance: float = 1e-4,
        max_iter: int = 1000,
    ) -> None:
        self.rank = rank
        self.noise = noise
        self.floor = floor
        self.solver = solver
        self.tolerance = tolerance
        self.max_iter = max_iter

    def frame(self, X: Any) -> Frame:
        given = isinstance(self.noise, Real) and 0 < float(self.noise) < math.inf
        require(
            given or self.noise in _NOISE_RULES,
            f"noise must be a positive power, or one of {_NOISE_RULES}.",
        )
        require(0 < self.floor < math.inf, "floor must be positive.")
        return super().frame(X)

    def _sweep(self, block: Block, max_iter: int) -> tuple[Block, Array]:
        x = as_float(block.values, block.nodata)
        rank, (size, length) = self.rank, x.shape[1:]
        require(
            rank in range(1, min(size, length)),
            f"The rank must be a whole number below both the {size} channels and the {length} "
            f"samples of an item, not {rank}. Lower it, or take a larger window.",
        )
        valid = np.isfinite(x).all(axis=1)
        x = x.astype(np.result_type(x, float), order="C")
        x.mT[~valid] = 0
        counts, varies = valid.sum(axis=1), _varies(x, valid)
        block = block.flag(counts == 0, Status.NO_DATA)
        few = f"rank {rank} needs more valid samples than that"
        block = block.flag(counts <= rank, Status.TOO_FEW_SAMPLES, few)
        block = flag_degenerate(block, counts, 1, varies * squared_norms(x))
        x[block.status != 0] = 0

        samples = _Samples.of(x)
        first = samples.leading(np.ones((len(x), length)), rank)
        rest = squared_norms(x) - first.values.sum(axis=1)
        estimated = isinstance(self.noise, str)
        flat = ~((rest if estimated else first.values[:, -1]) > _ROUNDING * first.values[:, 0])
        note = f"an item spans at most {rank - (not estimated)} dimensions; lower the rank"
        block = block.flag(flat, Status.INVALID_POINT, note)
        noise = np.where(block.status == 0, self._noise_power(rest, counts, size), 1)[:, None]

        fit, change = self._alternate(samples, first, noise, block.status == 0, max_iter)
        basis = np.linalg.qr(x @ fit.axes)[0] if samples.is_gram else fit.axes
        textures = np.where(valid, self._textures(fit.scores, noise) * noise, np.nan)
        return replace(block, values=Points({"basis": basis, "textures": textures})), change

    def _alternate(
        self, samples: _Samples, fit: _Subspace, noise: Array, good: Array, max_iter: int
    ) -> tuple[_Subspace, Array]:
        """Improve `fit` in place, dropping each item as it converges."""
        change, active = np.full(len(good), np.inf), np.flatnonzero(good)
        samples = samples[active]
        for _ in range(max_iter):
            if not len(active):
                break
            textures = self._textures(fit.scores[active], noise[active])
            new = samples.leading(textures / (1 + textures), self.rank)
            change[active] = samples.gap(fit.axes[active], new)
            fit.axes[active], fit.scores[active] = new.axes, new.scores
            if not (moving := change[active] > self.tolerance).all():
                active, samples = active[moving], samples[moving]
        return fit, change

    def _textures(self, scores: Array, noise: Array) -> Array:
        energies = np.einsum("nkt,nkt->nt", scores, scores.conj()).real
        textures: Array = np.maximum(energies / (self.rank * noise) - 1, self.floor)
        return textures

    def _noise_power(self, rest: Any, counts: Any, size: int) -> Any:
        """From the energy that plain PCA leaves."""
        if not isinstance(self.noise, str):
            return float(self.noise)
        if self.noise == "nonzero":
            return rest / np.maximum((np.minimum(size, counts) - self.rank) * counts, 1)
        return rest / np.maximum((size - self.rank) * (counts - self.rank), 1)

    def _noise_of(self, samples: Array) -> float:
        rest = (np.linalg.svdvals(samples)[self.rank :] ** 2).sum()
        return float(self._noise_power(rest, *samples.shape[::-1]))

    def _problem(self, samples: Array, metric: str) -> SubspaceProblem:
        return SubspaceProblem(samples / self._noise_of(samples) ** 0.5, self.rank, metric)

    def _from_problem(self, samples: Array, point: Points) -> Points:
        textures = np.maximum(point.textures, self.floor) * self._noise_of(samples)
        return Points({"basis": point.basis, "textures": textures}, 0)


def _varies(x: Array, valid: Array) -> Array:
    first = x[np.arange(len(x)), :, valid.argmax(axis=1)]
    varies: Array = ((x != first[:, :, None]).any(axis=1) & valid).any(axis=1)
    return varies


class _Subspace(NamedTuple):
    values: Array
    axes: Array
    """U; or, for a Gram matrix, the A with U = XA."""
    scores: Array
    """UᴴX"""


@dataclass(frozen=True)
class _Samples:
    """Items X (item, p, n); or, where that is smaller, their Gram matrices XᴴX."""

    data: Array
    is_gram: bool

    @classmethod
    def of(cls, x: Array) -> Self:
        return cls(adjoint(x) @ x, True) if x.shape[2] < x.shape[1] else cls(x, False)

    def __getitem__(self, items: Array) -> Self:
        return replace(self, data=self.data[items])

    def leading(self, weights: Array, rank: int) -> _Subspace:
        """The first eigenvectors of ∑ w x xᴴ."""
        if self.is_gram:
            roots = np.sqrt(weights)[:, None]
            values, axes = leading_eigenpairs(self.data * (roots * roots.mT), rank)
            axes = axes * roots.mT / np.sqrt(np.where(values > 0, values, np.inf))[:, None]
        else:
            weighted = self.data.conj() * weights[:, None]
            values, axes = leading_eigenpairs(self.data @ weighted.mT, rank)
        return _Subspace(values, axes, adjoint(axes) @ self.data)

    def gap(self, axes: Array, new: _Subspace) -> Array:
        """‖U⁺U⁺ᴴ − UUᴴ‖/√k, from the part of U outside U⁺, which keeps small gaps accurate."""
        outside = axes - new.axes @ ((new.scores if self.is_gram else adjoint(new.axes)) @ axes)
        image = self.data @ outside if self.is_gram else outside
        squares = np.vecdot(as_features(outside), as_features(image))
        gaps: Array = np.sqrt(2 * abs(squares) / axes.shape[2])
        return gaps
