"""An interval for the intraclass correlation, from resampled subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import stats

from riemdask.arrays import Array
from riemdask.features.base import require
from riemdask.hpca.checks import warn
from riemdask.hpca.fitting import Group
from riemdask.hpca.hypotheses import FEWEST_SUBJECTS
from riemdask.hpca.likelihood import Likelihood
from riemdask.hpca.resampling import check_resampling, replicate
from riemdask.hpca.results import correlation

_BATCH = 10
_CLOSE_ENOUGH = 0.1  # In units of −2 log L: far less than one resample differs from the next.
_MOST_STEPS = 100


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


def icc_interval(groups: Sequence[Group], level: float, n_resamples: int, seed: int) -> xr.Dataset:
    """The percentile interval, widened for small groups as by Hesterberg (2015)."""
    require(0 < level < 1, f"level must lie between 0 and 1, such as 0.95, not {level}.")
    check_resampling(n_resamples, seed)
    ends, fewest = np.full((len(groups), 2), np.nan), FEWEST_SUBJECTS["condition"]
    for n, group in enumerate(groups):
        if (size := int((group.masks.sum(axis=1) > 1).any(axis=1).sum())) < fewest:
            warn(
                f"Group {group.name} has {size} subjects seen in two conditions, and an interval "
                f"needs {fewest}. It gets none."
            )
            continue
        (found,) = replicate([_Refits(group, n_resamples, seed)], _BATCH)
        tail = stats.norm.sf(stats.t.isf((1 - level) / 2, size - 1) * (size / (size - 1)) ** 0.5)
        ends[n] = np.nanquantile(found, [tail, 1 - tail], method="weibull")
    estimates = [correlation(group, group.full) for group in groups]
    columns = {"icc": estimates, "low": ends[:, 0], "high": ends[:, 1]}
    return xr.Dataset(
        {name: ("group", values) for name, values in columns.items()},
        {"group": [group.name for group in groups]},
        {"level": level},
    )
