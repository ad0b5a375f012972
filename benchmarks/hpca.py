"""Hybrid PCA: errors on simulated data, time and memory. Name a part to run it alone."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import mne
import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.signal.windows import hann

import riemdask as rd
from benchmarks.common import race, row, use_one_core
from benchmarks.hpca_errors import errors
from tests.helpers import reference
from tests.real import FOLDER


class Case(NamedTuple):
    name: str
    design: str
    options: dict
    limits: dict
    """The most that the median of each error may be."""


def _cases(design, n_subjects, limits, **variants):
    return [
        Case(
            f"{design}, n = {n_subjects}, {name}", design, {"n_subjects": n_subjects, **own}, limits
        )
        for name, own in {"dense": {}, **variants}.items()
    ]


_SPARSE, _THREE = {"sparse": True}, {"n_conditions": 3}
_SMALL = {"mean": 2e-4, "shifts": 0.008, "variances": 0.3, "subspace": 0.005, "noise": 0.01}
_LARGE = {"shifts": 0.002, "variances": 0.08, "first": 0.08, "subspace": 0.0015}
_LEVELS = {"subspace": 0.025, "icc": 0.06, "noise": 0.04, "signal": 0.02}
ACCURACY = [
    *_cases("3d", 15, {"miscounted": 0, **_SMALL, "signal": 0.03}, sparse=_SPARSE),
    *_cases("3d", 50, _LARGE, sparse=_SPARSE),
    *_cases("2d", 50, {"miscounted": 0, "subspace": 0.001, "noise": 0.02}),
    *_cases("multilevel", 50, _LEVELS, three=_THREE, sparse=_SPARSE),
    *_cases("multilevel-3d", 50, _LEVELS, three=_THREE),
    # The signal is five times the noise, so that the 1% of it that the components miss shows in σ².
    Case(
        "multilevel-3d, n = 50, sparse",
        "multilevel-3d",
        {"n_subjects": 50, **_SPARSE},
        _LEVELS | {"noise": 0.1},
    ),
]


def median_errors(case, n_sets, **options):
    """Over data sets and groups; of the subspaces and first components, the worst axis's."""
    rows = []
    for seed in range(n_sets):
        truth = rd.simulate_hpca(case.design, **case.options, **options, seed=seed)
        rows += errors(rd.hpca.HybridPCA().fit(truth.power), truth)
    table = pd.DataFrame(rows)
    medians = table.median().groupby(lambda name: name.split()[0]).max()
    return medians.to_dict() | {"miscounted": table["miscounted"].mean()}


def accuracy():
    row("Design", "Median error (limit)", "Met", header=True)
    for case in ACCURACY:
        found = median_errors(case, 20)
        cells = [f"{name} {found[name]:.2g} ({most:g})" for name, most in case.limits.items()]
        row(case.name, "; ".join(cells), all(found[k] <= most for k, most in case.limits.items()))


def speed():
    use_one_core()
    row("Seconds on one core", "Fit", "Default test", "Bootstrap", "ICC interval", header=True)
    stored = {name: reference(f"hpca_{name}")["y"] for name in ("3d_sparse", "multilevel")}
    dims = "subject", "condition", "region", "time"
    inputs = {
        "reference 3-D": (np.concatenate(stored["3d_sparse"]), np.repeat([1, 2], 10)),
        "reference multilevel": (
            xr.DataArray(np.concatenate(stored["multilevel"]), dims=dims),
            np.repeat([1, 2], 15),
        ),
        "3-D, 30 subjects, 50 × 50": (rd.simulate_hpca("3d", sparse=True).power, None),
        "the same, on Dask": (rd.simulate_hpca("3d", sparse=True).power.chunk(subject=5), None),
        "multilevel 3-D, 30 subjects": (rd.simulate_hpca("multilevel-3d", sparse=True).power, None),
    }
    for name, (power, groups) in inputs.items():
        model = rd.hpca.HybridPCA()
        work = {"fit": lambda: model.fit(power, groups)}  # noqa: B023
        for method in "auto", "bootstrap":
            work[f"test, {method}"] = lambda method=method: model.test(method=method)  # noqa: B023
        seconds = race(*work.values())[0]
        seconds += race(model.icc, repeats=1)[0] if "multilevel" in name else [None]
        row(name, *(f"{each:.3f}" if each else "" for each in seconds))


def plain_power(paths, regions, rate=500, seconds=60):
    """The log of the mean principal power, with MNE, SciPy and LAPACK."""
    taper, weights = hann(rate, sym=False), np.array([0.5, 1, 1, 1, 0.5]) / 4
    found = []
    for path in paths:
        raw = mne.io.read_raw_edf(path, verbose="error")
        segments = raw.get_data(stop=rate * seconds).reshape(-1, seconds, rate) * 1e6
        spectra = fft.rfft((segments - segments.mean(axis=2, keepdims=True)) * taper)[..., 1:43]
        near = (
            sliding_window_view(spectra, 5, axis=2) * (2 * weights / rate / (taper @ taper)) ** 0.5
        )
        names = [name.removeprefix("EEG ") for name in raw.ch_names]
        for members in regions:
            rows = np.moveaxis(near[list(map(names.index, members.split(",")))], 0, 2)
            largest = np.linalg.eigvalsh(rows @ rows.conj().mT)[..., -1]
            found.append(np.log(largest.mean(axis=0) / rows.shape[2]))
    return np.array(found)


def spectra():
    """The first minute of each of the 24 mental arithmetic recordings, from the files."""
    use_one_core()
    paths = sorted((FOLDER / "mental_arithmetic").glob("*.edf"))

    def ours():
        recordings = rd.meeg.open_recordings(paths)
        return rd.hpca.log_power(recordings, band=(3, 40), average=True, n_segments=60).compute()

    regions = ours().electrodes.values
    seconds, (found, plain) = race(ours, lambda: plain_power(paths, regions))
    gap = abs(found.values.reshape(plain.shape) - plain).max()
    print(f"log_power: {seconds[0]:.2f} s; plainly: {seconds[1]:.2f} s; they differ by {gap:.0e}.")


def fit_store(path):
    """In a process of its own, so that the peak is this fit's."""
    model, power = rd.hpca.HybridPCA(), xr.open_zarr(path, consolidated=False).power
    start = time.perf_counter()
    model.fit(power)
    middle = time.perf_counter()
    model.test()
    seconds = f"{middle - start:.1f}", f"{time.perf_counter() - middle:.1f}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    row(f"{len(power):,}", f"{power.nbytes / 1e6:.0f}", *seconds, f"{peak:.0f}")


def scale():
    row("Subjects", "MB", "Fit, s", "Test, s", "Peak MB", header=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "power.zarr")
        for seed in range(80):
            power = rd.simulate_hpca("3d", 25, sparse=True, seed=seed).power.drop_vars("subject")
            growing = {"append_dim": "subject"} if seed else {}
            power.chunk(subject=25).to_zarr(path, consolidated=False, **growing)
            if 50 * (seed + 1) in (250, 500, 1000, 2000, 4000):
                subprocess.run([sys.executable, "-m", __spec__.name, "fit_store", path], check=True)


if __name__ == "__main__":
    for part, *arguments in (
        [sys.argv[1:]] if sys.argv[1:] else [["accuracy"], ["scale"], ["speed"], ["spectra"]]
    ):
        globals()[part](*arguments)
