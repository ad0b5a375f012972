"""A covariance matrix per item."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtr, chdtri

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.features.base import Descriptor
from riemdask.geometry.spd import rank
from riemdask.kernels import robust
from riemdask.kernels.covariance import SampleMoments, sample_moments
from riemdask.kernels.hermitian import as_complex, interleave
from riemdask.points import Points
from riemdask.status import Status


def oas_shrinkage(count: Any, size: int, concentration: Any) -> Any:
    """The OAS weight of the identity, given tr S² / (tr S)², in scikit-learn's form."""
    excess = (count + 1) * (concentration - 1 / size)
    return _ratio_up_to_one(concentration + 1, excess)


def _ratio_up_to_one(numerator: Any, denominator: Any) -> Any:
    return numerator / np.maximum(np.maximum(numerator, denominator), np.finfo(float).tiny)


def _oas(moments: SampleMoments, size: int) -> Any:
    return oas_shrinkage(moments.count, size, moments.concentration)


def _ledoit_wolf(moments: SampleMoments, size: int) -> Any:
    noise = np.maximum(moments.kurtosis - moments.concentration, 0) / np.maximum(moments.count, 1)
    return _ratio_up_to_one(noise, moments.concentration - 1 / size)


_ROBUST = ("tyler", "huber", "student")
SHRINKAGE = {"sample": None, "oas": _oas, "ledoit_wolf": _ledoit_wolf}


class Covariance(Descriptor):
    """Signals (..., channel, sample) to covariance matrices (..., channel, channel2).

    A sample counts only if all its channels are there. With x the n valid samples less their mean,
    S = ∑ x xᴴ / n. Shrinkage gives (1 − ρ) S + ρ (tr S / p) I, which has full rank even for n ≤ p.
    Complex signals are shrunk as real ones of 2p channels.

    The M-estimators resist outliers, and need n > p. They solve Σ = ∑ w(xᴴΣ⁻¹x) x xᴴ / n:

    - Tyler: w(s) = p/s, scaled to tr Σ = p;
    - Student: w(s) = (2p + ν)/(ν + 2s), as in pyRiemann: the likelihood of a complex t with ν
      degrees of freedom, or of a real one with ν/2;
    - Huber: w(s) = min(1, c/s)/b, where c is the q-quantile of s for Gaussian samples, and b makes
      the estimate consistent for them (Ollila, Tyler, Koivunen and Poor 2012).

    Parameters
    ----------
    method
        ``"sample"``; ``"oas"`` (Chen, Wiesel, Eldar and Hero 2010); ``"ledoit_wolf"`` (Ledoit and
        Wolf 2004); ``"tyler"`` (Tyler 1987), ``"huber"`` and ``"student"``.
    center
        Whether to subtract the mean. Without, the signals are taken to have mean zero. For
        ``"tyler"``, ``"joint"`` estimates a robust location together with the scatter.
    quantile, dof
        Huber's q, the share of samples that keep their weight, and Student's ν.
    tolerance, max_iter
        An M-estimate must change by less than `tolerance`, relative to its diagonal, within
        `max_iter` iterations, or its item gets a status.
    """

    def __init__(
        self,
        method: str = "sample",
        *,
        center: bool | str = True,
        quantile: float = 0.9,
        dof: float = 5.0,
        tolerance: float = 1e-8,
        max_iter: int = 2000,
    ) -> None:
        self.method = method
        self.center = center
        self.quantile = quantile
        self.dof = dof
        self.tolerance = tolerance
        self.max_iter = max_iter

    def frame(self, X: Any) -> Frame:
        methods = [*SHRINKAGE, *_ROBUST]
        require(
            self.method in methods, f"Unknown method {self.method!r}. Choose {', '.join(methods)}."
        )
        require(
            self.center in (True, False) or (self.center, self.method) == ("joint", "tyler"),
            "center must be True, False or, for the method 'tyler', 'joint'.",
        )
        require(
            0 < self.quantile < 1 and min(self.dof, self.tolerance, self.max_iter) > 0,
            "quantile must be between 0 and 1, and dof, tolerance and max_iter positive.",
        )
        return super().frame(X)

    def decompose(self, X: AnyArray) -> Points:
        """The whole fit of an M-estimator: `location` μ, `scatter` Σ, and `textures`.

        The texture of a sample is (x − μ)ᴴΣ⁻¹(x − μ)/p, and NaN if it is missing.
        """
        require(self.method in _ROBUST, f"decompose is for the methods {', '.join(_ROBUST)}.")
        frame = self._matched(X)
        points: Points = frame.wrap(frame.collect().map(copy.copy(self)._m_estimate).result())
        return points

    def _m_estimate(self, block: Block) -> Block:
        size = block.values.shape[1]
        location = robust.JOINT if self.center == "joint" else int(self.center)
        weight = self._weight(size, block.values.dtype.kind == "c")
        settings = weight, location, float(self.tolerance), int(self.max_iter)
        fit = robust.m_estimate(block.values, block.nodata, *settings)
        block = block.flag(fit.count == 0, Status.NO_DATA)
        few = f"the method {self.method!r} needs more samples than channels; try 'oas'"
        block = block.flag(fit.count <= size, Status.TOO_FEW_SAMPLES, few)
        singular = np.isnan(fit.scatter[:, 0, 0]) & (block.status == 0)
        if singular.any():
            first = Covariance(center=bool(self.center)).apply(block[np.flatnonzero(singular)[:1]])
            found = 0 if first.status[0] else rank(first.values[0])
            note = f"an item has rank {found} of {size}; drop redundant channels, or try 'oas'"
            if found == size:
                note = "too many samples of an item lie in one subspace; try 'student' or 'oas'"
            block = block.flag(singular, Status.INVALID_POINT, note)
        if (moving := (fit.change > self.tolerance) & (block.status == 0)).any():
            note = (
                f"it still changes by {fit.change[moving].max():.2g} after {self.max_iter} "
                f"iterations, against a tolerance of {self.tolerance:g}; raise max_iter"
            )
            block = block.flag(moving, Status.NOT_CONVERGED, note)
        parts = {
            "location": fit.location,
            "scatter": fit.scatter,
            "textures": fit.squared_radii / size,
        }
        return block.holding(Points(parts))

    def _weight(self, size: int, is_complex: bool) -> robust.Weight:
        if self.method == "tyler":
            return robust.Weight(size)
        if self.method == "student":
            return robust.Weight(size + self.dof / 2, offset=self.dof / 2)
        halves = 2 if is_complex else 1  # For Gaussian samples, halves · s is χ² with halves · p.
        threshold = chdtri(halves * size, 1 - self.quantile) / halves
        scale = (
            chdtr(halves * size + 2, halves * threshold) + threshold * (1 - self.quantile) / size
        )
        return robust.Weight(threshold / scale, cap=1 / scale)

    def apply(self, block: Block) -> Block:
        if self.method in _ROBUST:
            fitted = self._m_estimate(block)
            return fitted.holding(fitted.values.scatter)
        is_complex = block.values.dtype.kind == "c"
        real = replace(block, values=interleave(block.values)) if is_complex else block
        fitted = shrunk_moments(real, self.method, bool(self.center))
        matrices = fitted.values.scatter
        return replace(fitted, values=2 * as_complex(matrices) if is_complex else matrices)

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {"channel": frame.channels, "channel2": frame.channels}


def shrunk_moments(block: Block, method: str, center: bool) -> Block:
    """The `location` and the `scatter` of real items."""
    moments = sample_moments(block.values, block.nodata, center, method != "sample")
    block = flag_degenerate(block, moments.count, 1 + center, moments.trace)
    if rule := SHRINKAGE[method]:
        shrink_by(moments.covariance, rule(moments, block.values.shape[1]), moments.trace)
    return block.holding(Points({"location": moments.mean, "scatter": moments.covariance}))


def flag_degenerate(block: Block, counts: Array, fewest: int, powers: Array) -> Block:
    """Flag the items with too few valid samples, or whose power is zero or overflows."""
    block = block.flag(counts == 0, Status.NO_DATA).flag(counts < fewest, Status.TOO_FEW_SAMPLES)
    block = block.flag(powers == 0, Status.CONSTANT)
    return block.flag(~np.isfinite(powers), Status.INVALID_POINT, "values overflow")


def shrink_by(matrices: Array, shrinkage: Array, traces: Array | None = None) -> None:
    """X ↦ (1 − ρ) X + ρ (tr X / p) I, in place."""
    diagonals = np.einsum("...ii->...i", matrices)
    traces = diagonals.sum(axis=-1).real if traces is None else traces
    matrices *= (1 - shrinkage)[..., None, None]
    diagonals += (shrinkage * traces / matrices.shape[-1])[..., None]


def shrink_oas(matrices: Array, counts: Array) -> None:
    """Shrink sample covariances of `counts` samples, in place."""
    traces = np.einsum("...ii->...", matrices).real
    squares = np.vecdot(matrices, matrices).real.sum(axis=-1)
    concentration = squares / np.where(traces > 0, traces, 1) ** 2
    shrink_by(matrices, oas_shrinkage(counts, matrices.shape[-1], concentration), traces)
