"""One SPD matrix per time series that remembers when things happened."""

from functools import partial
from typing import Any, Self

import numpy as np

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block, as_float
from riemdask.engine.frame import Frame
from riemdask.engine.reduction import Sample
from riemdask.errors import require
from riemdask.features.base import Transformer, flag_other_units
from riemdask.features.season import Coverage, Season, even_positions
from riemdask.geometry.moments import Moments
from riemdask.kernels.seasonal import seasonal_matrices
from riemdask.status import Status, Tally

_SAMPLE = 2048
_REACH_SHARE, _REACH_DAYS = 0.1, 16
_SCALE_MARGIN = 30


class SeasonalCovariance(Transformer):
    """Time series (..., band, time) to SPD matrices (..., K + p, K + p).

    Each series is fitted by a Gaussian whose mean follows the season, x_t ~ N(Bφ(u_t), Σ). Here x
    holds the bands, standardised by the training mean and deviation, u ∈ [0, 1] is the calendar
    position in the season, φ_0 = 1 and φ_k = √2 cos(πku). Means run over the valid dates; nothing
    is interpolated::

        B = mean(xφᵀ) (mean(φφᵀ) + smoothing · diag((k/6)²))⁻¹
        S = residual_weight · (mean((x − Bφ)(x − Bφ)ᵀ) + noise · I)
        C = [[I, Bᵀ], [B, S + BBᵀ]]

    C extends the embedding of a Gaussian of Calvo and Oller (1990) to a mean with K terms. An item
    that misses much of the trained season, or is in another unit, gets a status.

    Parameters
    ----------
    season
        The first and last day, such as ``("09-01", "08-31")``; by default, those of the training
        dates. Dates outside it are left out. Arrays without dates are spread evenly over it.
    n_terms
        K, the number of basis functions.
    smoothing
        The penalty on fast change.
    noise
        The variance added to each standardised band.
    residual_weight
        Below 1, differences of the mean curves count for more than those of the residuals.

    Attributes
    ----------
    season_ : Season or None
    mean_, deviation_ : (p,)
    """

    def __init__(
        self,
        season: tuple[str, str] | None = None,
        *,
        n_terms: int = 12,
        smoothing: float = 0.1,
        noise: float = 0.01,
        residual_weight: float = 1.0,
    ) -> None:
        self.season = season
        self.n_terms = n_terms
        self.smoothing = smoothing
        self.noise = noise
        self.residual_weight = residual_weight

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """Learn the season and the statistics of each band, in one pass."""
        require(
            1 <= self.n_terms <= 256 and min(self.smoothing, self.noise, self.residual_weight) > 0,
            "n_terms must be from 1 to 256, and smoothing, noise and residual_weight positive.",
        )
        frame = self.frame(X)
        require(frame.values.dtype.kind != "c", "SeasonalCovariance takes real values only.")
        season, dates = None, frame.dates
        if self.season is not None:
            require(len(self.season) == 2, "Give the season as ('MM-DD', 'MM-DD').")
            season = Season.between(*self.season)
        if dates is not None and dates.size:
            season = season or Season.spanning(dates)
            season.require_one(dates, "A training series")
            require(
                np.isfinite(season.positions(dates)).any(),
                f"No training date falls in the season {season}. Choose another season.",
            )
        tally, moments, sample = frame.collect().reduce(partial(_summarize, season))
        tally.require_some()

        deviation = np.sqrt(moments.covariance)
        varies = deviation > 1e-12 * abs(moments.mean)
        require(varies.any(), "All bands are constant in the training data.")
        self.season_, self.mean_ = season, moments.mean
        self.deviation_ = np.where(varies, deviation, deviation.max())
        reach = max(_REACH_SHARE, _REACH_DAYS / season.length if season else 0)
        positions, valid = _observed(season, sample.block)[1:]
        self.coverage_ = Coverage.learn(positions, valid, max(reach, 1 / valid.shape[1]))
        sizes = self._sizes(self._embed(sample.block, positions)[0])
        low, high = np.quantile(sizes, [0.01, 0.99])
        self.size_limits_ = (float(low) / _SCALE_MARGIN, float(high) * _SCALE_MARGIN)
        self._learn_channels(frame)
        return self

    def apply(self, block: Block) -> Block:
        positions = _positions(self.season_, block)
        # A date far from all training dates would move B where the model has seen only the prior.
        positions = np.where(self.coverage_.marks_near(positions) > 0, positions, np.nan)
        matrices, valid = self._embed(block, positions)
        missed = self.coverage_.missed(positions, valid)
        block = block.flag(missed == 1, Status.NO_DATA)
        block = block.flag(missed > self.coverage_.limit, Status.SEASON_GAP)
        return flag_other_units(block, self._sizes(matrices), self.size_limits_).holding(matrices)

    def for_map(self, cube: Frame) -> Self:
        self._check_dates(cube, "The cube")
        return super().for_map(cube)

    def _matched(self, X: Any) -> Frame:
        frame = super()._matched(X)
        require(frame.values.dtype.kind != "c", "SeasonalCovariance takes real values only.")
        self._check_dates(frame, "The input")
        return frame

    def _check_dates(self, frame: Frame, owner: str) -> None:
        dates = frame.dates
        if self.season_ is None or dates is None or not dates.size:
            return
        self.season_.require_one(dates, owner)
        positions = self.season_.positions(dates)
        missed = self.coverage_.missed(positions, np.isfinite(positions)).min()
        first, last = np.array([np.nanmin(dates), np.nanmax(dates)], "datetime64[D]")
        require(
            missed <= self.coverage_.limit,
            f"{owner} has dates from {first} to {last}, which miss {missed:.0%} of the season that "
            f"the model was trained on, {self.season_}. Add the missing dates, or train again on "
            "the part of the season that you have.",
        )

    def _embed(self, block: Block, positions: Array) -> tuple[Array, Array]:
        penalties = self.smoothing * (np.arange(self.n_terms) / 6) ** 2
        standard = self.mean_, self.deviation_
        residuals = float(self.noise), float(self.residual_weight)
        return seasonal_matrices(
            block.values, block.nodata, positions, *standard, penalties, *residuals
        )

    def _sizes(self, matrices: Array) -> Array:
        """The norm of each item's fitted mean curve, in the unit of the input."""
        slopes = matrices[:, self.n_terms :, : self.n_terms]
        levels = slopes[:, :, 0] * self.deviation_ + self.mean_
        changes = np.einsum("nik,nik->ni", slopes[:, :, 1:], slopes[:, :, 1:]) @ self.deviation_**2
        sizes: Array = np.sqrt(np.vecdot(levels, levels) + changes)
        return sizes

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        terms = [f"season{k}" for k in range(self.n_terms)]
        names = frame.channels and terms + frame.channels
        return {"channel": names, "channel2": names}


def _positions(season: Season | None, block: Block) -> Array:
    dates = block.columns.get("date", None if block.dates is None else block.dates[None])
    if season is None and "date" in block.columns:
        known = ~np.isnat(block.columns["date"])  # Shorter series are padded.
        count = np.maximum(known.sum(axis=1, keepdims=True), 1)
        return np.where(known, (known.cumsum(axis=1) - 0.5) / count, np.nan)
    if season is None or dates is None:
        return even_positions(block.values.shape[-1])
    return season.positions(dates)


def _observed(season: Season | None, block: Block) -> tuple[Array, Array, Array]:
    """The values, the positions of the dates, and which dates of each item count."""
    values, positions = as_float(block.values, block.nodata), _positions(season, block)
    return values, positions, np.isfinite(values).all(axis=1) & np.isfinite(positions)


def _summarize(season: Season | None, block: Block) -> tuple[Tally, Moments, Sample]:
    values, _, valid = _observed(season, block)
    block = block.flag(~valid.any(axis=1), Status.NO_DATA)
    observations = values.mT[valid & (block.status == 0)[:, None]].astype(float)
    moments = Moments.of(observations, np.ones(len(observations)), diagonal=True)
    return block.tally(), moments, Sample.draw(block.good(), _SAMPLE, 0)
