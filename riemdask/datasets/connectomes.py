"""Simulated subjects whose function follows from their structure in a known way."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from riemdask.arrays import Array
from riemdask.connectivity.interaction import Interactions
from riemdask.connectivity.subjects import MAX_REGIONS
from riemdask.errors import require

_REACH = 3
_MAX_VALUES = 2**30


@dataclass(frozen=True)
class Connectomes:
    """A simulated cohort and its truth."""

    structure: Array
    """(subject, region, region)."""
    series: Array
    """(subject, region, time)."""
    correlations: Array
    """Those of each subject's process, (subject, region, region)."""
    support: Array
    """The true connections, (region, region)."""
    drivers: Array
    """(coefficient, connection): which act on which, along the support's upper triangle."""


def simulate_connectomes(
    n_subjects: int = 40,
    n_regions: int = 20,
    *,
    n_times: int = 500,
    effect: float = 0.1,
    seed: int = 0,
) -> Connectomes:
    """Simulate regions in a row, each connected to the next three.

    A connection e weighs 5 + z_e, with z standard normal and clipped to ±4. Any other pair has an
    exponential weight in 5% of the subjects. The interaction matrix B holds
    −0.15 − `effect` · (z_e ± z_e′) on e, where e′ and the sign are drawn once; the series are B⁻¹
    times white noise. The values are made up: scores on them say nothing of real brains.

    Returns
    -------
    structure, series
        The data, (subject, region, region) and (subject, region, time).
    correlations, support, drivers
        The truth: each subject's correlation matrix; the connections (region, region); and which
        of them act on which coefficient, (coefficient, connection).
    """
    require(
        n_subjects >= 1 and 3 <= n_regions <= MAX_REGIONS and n_times >= 1 and seed >= 0,
        f"Simulate some subjects and time points, of 3 to {MAX_REGIONS:,} regions, with a seed "
        "that is not negative.",
    )
    require(0 <= effect <= 0.2, "effect must be from 0 to 0.2, or the series explode.")
    require(
        n_subjects * n_regions * max(n_regions, n_times) <= _MAX_VALUES,
        f"That is over {_MAX_VALUES:,} values. Simulate fewer subjects, regions or time points.",
    )
    shared, *own = np.random.default_rng(seed).spawn(1 + n_subjects)
    band = np.triu(np.tri(n_regions, k=_REACH, dtype=bool), 1)
    count = int(band.sum())
    others = (np.arange(count) + shared.integers(1, count, count)) % count
    signs = shared.choice([-1, 1], count)
    structure = np.empty((n_subjects, n_regions, n_regions))
    series, coefficients = np.empty((n_subjects, n_regions, n_times)), np.empty((n_subjects, count))
    for n, random in enumerate(own):
        z = random.standard_normal(count).clip(-4, 4)
        stray = random.exponential(size=band.shape) * (random.random(band.shape) < 0.05)
        weights, interactions = np.triu(stray, 1), np.eye(n_regions)
        weights[band] = 5 + z
        structure[n] = weights + weights.T
        interactions[band] = coefficients[n] = -0.15 - effect * (z + signs * z[others])
        noise = random.standard_normal((n_regions, n_times))
        series[n] = scipy.linalg.solve_triangular(interactions, noise)
    drivers = np.eye(count, dtype=bool) & (effect > 0)
    drivers[np.arange(count), others] = effect > 0
    support = band | band.T
    truth = Interactions(support).correlations(coefficients)
    return Connectomes(structure, series, truth, support, drivers)
