"""An interval for the intraclass correlation, from resampled subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import special, stats

from riemdask.arrays import Array
from riemdask.errors import BadItemsWarning, require, warn
from riemdask.hpca.fitting import Group
from riemdask.hpca.hypotheses import FEWEST_SUBJECTS
from riemdask.hpca.likelihood import Likelihood
from riemdask.hpca.resampling import check_resampling, replicate
from riemdask.hpca.results import correlation

_BATCH = 10
_CLOSE_ENOUGH = 0.1  # In units of −2 log L: far less than one resample differs from the next.
_MOST_STEPS = 100
_EDGE = 0.01  # A variance of 0 is a usual estimate, and would have an infinite logit.


@dataclass(frozen=True)
class _Refits:
    group: Group
    count: int
    seed: int

    def draw(self, start: int, stop: int) -> Array:
        group, design, found = self.group, self.group.design, []
        random, size = np.random.default_rng([self.seed, start]), len(group.masks)
        for rows in random.integers(size, size=(stop - start, size)):
            drawn = Likelihood(design, group.inner[rows], group.squares[rows], group.masks[rows])
            point, _, _ = drawn.maximize(_CLOSE_ENOUGH / drawn.size, _MOST_STEPS, group.full)
            found.append(correlation(group, point.parameters))
        return np.array(found)


def _logit(shares: Array) -> Array:
    return np.asarray(special.logit(np.clip(shares, _EDGE, 1 - _EDGE)))


def _gaussian_error(group: Group, size: int) -> float:
    """The logit is log ∑λ between less log ∑λ within, and each λ has the variance 2λ²/(n − 1)."""
    levels = [level for level in group.design.levels(group.full) if level.any()]
    return float(np.sqrt(2 * sum((x**2).sum() / x.sum() ** 2 for x in levels) / (size - 1)))


def icc_interval(groups: Sequence[Group], level: float, n_resamples: int, seed: int) -> xr.Dataset:
    """Student's interval on the logit scale, with the standard error of the resamples.

    Few subjects give resamples that vary too little, so the error is at least that of theory.
    """
    require(0 < level < 1, f"level must lie between 0 and 1, such as 0.95, not {level}.")
    check_resampling(n_resamples, seed)
    estimates = np.array([correlation(group, group.full) for group in groups])
    ends, fewest = np.full((len(groups), 2), np.nan), FEWEST_SUBJECTS["condition"]
    for n, group in enumerate(groups):
        if (size := int((group.masks.sum(axis=1) > 1).any(axis=1).sum())) < fewest:
            warn(
                f"Group {group.name} has {size} subjects seen in two conditions, and an interval "
                f"needs {fewest}. It gets none.",
                BadItemsWarning,
            )
            continue
        found = replicate(_Refits(group, n_resamples, seed), _BATCH)
        error = np.nanstd(_logit(found), ddof=1) * (size / (size - 1)) ** 0.5
        reach = max(error, _gaussian_error(group, size)) * stats.t.isf((1 - level) / 2, size - 1)
        low, high = special.expit(_logit(estimates[n]) + np.array([-reach, reach]))
        ends[n] = np.minimum(low, estimates[n]), np.maximum(high, estimates[n])
    columns = {"icc": estimates, "low": ends[:, 0], "high": ends[:, 1]}
    return xr.Dataset(
        {name: ("group", values) for name, values in columns.items()},
        {"group": [group.name for group in groups]},
        {"level": level},
    )
