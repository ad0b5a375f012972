"""A location, a scatter and a texture per sample, for each item."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.features.covariance import flag_degenerate
from riemdask.features.textured import TexturedModel
from riemdask.kernels import penalties
from riemdask.kernels.ncmsg import fit_ncmsg
from riemdask.kernels.triangular import are_positive_definite
from riemdask.optimize.ncmsg import NCMSGProblem
from riemdask.points import Points
from riemdask.status import Status

_PENALTIES = {
    "kl": penalties.KL, "l1": penalties.L1, "l2": penalties.L2,
    "bw": penalties.BW, "af": penalties.AF,
}  # fmt: skip


class NCMSG(TexturedModel):
    """Signals (..., channel, sample) to non-centred mixtures of scaled Gaussians.

    The samples are x_i ~ N(μ, τ_i Σ) with ∏τ = 1, so an outlier gets a large texture τ_i and
    little weight. With λ the eigenvalues of Σ, the estimate minimises::

        F = [n log det Σ + ∑ (x_i − μ)ᵀΣ⁻¹(x_i − μ)/τ_i + β ∑_ij ρ(τ_i λ_j)] / (np)

    The result is `Points` with `location` (..., p), `scatter` (..., p, p) and `textures`
    (..., n), NaN for a missing sample. Their space is `Gaussians`. A least texture below 1e-3
    shows that β is so small that μ has locked onto one sample. Collas, Breloy, Ren, Ginolhac and
    Ovarlez (2023).

    Parameters
    ----------
    penalty
        ρ(v) is κ/v + log v for ``"kl"`` and log²(v/κ) for ``"af"``, which have no unit;
        |1/v − 1/κ| for ``"l1"``, (1/v − 1/κ)² for ``"l2"`` and (v^−½ − κ^−½)² for ``"bw"``. Data
        times c need β times c⁴ under ``"l2"``, and times c² under the other two.
    beta
        β > 0.
    kappa
        κ, the variance that the penalty draws to. By default, each item's mean over its channels.
    solver
        ``"sweeps"`` minimises exactly in μ, Σ and τ in turn. ``"steepest"`` and ``"conjugate"``
        descend in the Fisher metric, item by item, and are hundreds of times slower.
    tolerance, max_iter
        The textures' relative change in a sweep, or the gradient norm of a descent, must fall
        below `tolerance` within `max_iter` iterations, or the item gets a status.
    """

    def __init__(
        self,
        penalty: str = "kl",
        beta: float = 0.01,
        *,
        kappa: float | None = None,
        solver: str = "sweeps",
        tolerance: float = 1e-6,
        max_iter: int = 2000,
    ) -> None:
        self.penalty = penalty
        self.beta = beta
        self.kappa = kappa
        self.solver = solver
        self.tolerance = tolerance
        self.max_iter = max_iter

    def frame(self, X: Any) -> Frame:
        require(
            str(self.penalty).lower() in _PENALTIES,
            f"Unknown penalty {self.penalty!r}. Choose {', '.join(_PENALTIES)}.",
        )
        require(
            0 < self.beta < math.inf,
            "beta must be positive: without a penalty there is no minimum.",
        )
        require(self.kappa is None or 0 < self.kappa < math.inf, "kappa must be positive, or None.")
        frame = super().frame(X)
        require(frame.values.dtype.kind != "c", "NCMSG takes real values. Try Covariance('tyler').")
        return frame

    def _sweep(self, block: Block, max_iter: int) -> tuple[Block, Array]:
        penalty = _PENALTIES[self.penalty.lower()], float(self.beta), float(self.kappa or math.nan)
        fit = fit_ncmsg(block.values, block.nodata, *penalty, float(self.tolerance), max_iter)
        block = flag_degenerate(block, fit.count, 2, fit.variance)
        collapsed = np.isnan(fit.change) | ~are_positive_definite(fit.scatter)
        note = "the estimate collapses; raise beta, or take the penalty 'kl'"
        block = block.flag(collapsed, Status.INVALID_POINT, note)
        parts = {"location": fit.location, "scatter": fit.scatter, "textures": fit.textures}
        return replace(block, values=Points(parts)), fit.change

    def _problem(self, samples: Array, metric: str) -> NCMSGProblem:
        kappa = self.kappa or float(samples.var(axis=1).mean())
        return NCMSGProblem(samples, self.penalty.lower(), self.beta, kappa, metric)
