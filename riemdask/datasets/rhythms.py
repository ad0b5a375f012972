"""Simulated EEG spectra of a study with two groups and two conditions."""

import dask.array as da
import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import require
from riemdask.hpca.regions import scalp_regions

_ELECTRODES = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2"
_MOST_SUBJECTS = 100_000


def simulate_eeg_power(n_subjects: int = 20, *, effect: float = 0.6, seed: int = 0) -> xr.DataArray:
    """Lazy log power (subject, condition, region, frequency), as from an averaged `log_power`.

    A spectrum falls as a power of the frequency, and has an alpha peak near 10 Hz that grows
    towards the back of the head. Subjects differ in its level, slope, peak height and peak
    frequency, and each recording differs a little again. The task lowers the peak by 0.3 in the
    central regions and by 0.9 in the posterior ones. The values are made up.

    Parameters
    ----------
    n_subjects
        In each of the groups "controls" and "patients".
    effect
        The share of the posterior drop that the patients lack. With 0, the groups are alike.
    """
    require(
        1 <= n_subjects <= _MOST_SUBJECTS, f"Simulate 1 to {_MOST_SUBJECTS:,} subjects a group."
    )
    regions, hertz = scalp_regions(_ELECTRODES.split()), np.arange(2, 30.5, 0.5)
    shape = 2 * n_subjects, 2, len(regions), len(hertz)
    row = np.arange(len(regions))[:, None] // 3  # Frontal, central, posterior.
    is_task = np.arange(2)[:, None, None]
    is_patient = np.arange(2).repeat(n_subjects)[:, None, None, None]
    random = np.random.default_rng(seed)

    def varied(mean: float, between: float, within: float) -> Array:
        return random.normal(random.normal(mean, between, (shape[0], 1)), within, shape[:2])[
            ..., None, None
        ]

    level = varied(0.5, 0.3, 0.12) + varied(0, 0.15, 0.06) * (row - 1)
    background = level - varied(1.3, 0.15, 0.05) * np.log(hertz / 10)
    drop = np.array([0, 0.3, 0.9])[row] * (1 - effect * is_patient * (row == 2))
    height = varied(1, 0.25, 0.08) * (1 + 0.5 * row) - is_task * drop
    peak = np.exp(-(((hertz - varied(10, 0.5, 0.1)) / 1.5) ** 2) / 2)
    coords = {
        "subject": [f"sub-{n + 1:02}" for n in range(shape[0])],
        "group": ("subject", np.array(["controls", "patients"]).repeat(n_subjects)),
        "condition": ["rest", "task"],
        "region": list(regions),
        "electrodes": ("region", [",".join(names) for names in regions.values()]),
        "frequency": ("frequency", hertz, {"units": "Hz"}),
    }
    power = random.normal(background + height * peak, 0.1)
    dims = "subject", "condition", "region", "frequency"
    return xr.DataArray(da.from_array(power, (16, -1, -1, -1)), coords, dims, "power")
