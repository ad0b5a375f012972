"""Hybrid PCA. It has no peer in Python, so the baselines are the least that NumPy must do."""

import numpy as np

import riemdask as rd
from benchmarks.hpca import plain_power
from benchmarks.product.harness import Ways, feature
from benchmarks.product.recordings import RATE, SECONDS, SUBJECTS, write_study

CUBES = "subjects of 9 × 37 × 37"
RESAMPLES = 999


def simulated(count, design="3d"):
    return rd.simulate_hpca(design, count // 2, n_points=37, seed=7).power


def plain_components(values):
    """The marginal components and the scores, with no smoothing, missing data or likelihood."""
    scores = centred = values - values.mean(axis=0)
    for axis in 1, 2, 3:
        rows = np.moveaxis(centred, axis, -1).reshape(-1, values.shape[axis])
        scores = np.tensordot(scores, np.linalg.eigh(rows.T @ rows)[1][:, -3:], (1, 0))
    return scores


def plain_permutations(values):
    """The squared distances between two halves' means, in each region."""
    signs = np.tile(np.arange(len(values)) % 2 - 0.5, (RESAMPLES, 1))
    signs = np.random.default_rng(0).permuted(signs, axis=1)
    curves = values.reshape(*values.shape[:2], -1).swapaxes(0, 1)
    return np.vecdot(signs @ (curves @ curves.mT), signs)


def on_power(work, peer, power):
    values, lazy = power.values, power.chunk(subject=300)
    return Ways(peer, lambda: work(values), lambda: work(lazy), lambda: work(power))


@feature("`log_power`", SUBJECTS, "MNE, SciPy, NumPy", (2, 40))
def spectra(count):
    paths = write_study(count)

    def work():
        recordings = rd.meeg.open_recordings(paths)
        return rd.hpca.log_power(recordings, band=(3, 40), average=True).compute()

    regions = work().electrodes.values
    return Ways(lambda: plain_power(paths, regions, RATE, SECONDS), dask=work)


@feature("`HybridPCA`, fit", CUBES, "unsmoothed components", (20, 2000))
def fitting(count):
    power = simulated(count)
    groups = power.group.values
    return on_power(
        lambda x: rd.hpca.HybridPCA().fit(x, groups), lambda: plain_components(power.values), power
    )


@feature("`HybridPCA`, transform", CUBES, "unsmoothed components", (20, 2000))
def scoring(count):
    power = simulated(count)
    model = rd.hpca.HybridPCA().fit(power)
    ways = on_power(
        lambda x: model.transform(x).compute(), lambda: plain_components(power.values), power
    )
    ways.numpy = None
    return ways


@feature("`HybridPCA`, test", CUBES, "unsmoothed permutations", (20, 2000))
def testing(count):
    power = simulated(count)
    return Ways(
        lambda: plain_permutations(power.values), xarray=rd.hpca.HybridPCA().fit(power).test
    )


@feature("`HybridPCA`, icc", "subjects of 2 × 9 × 37", "one fit per resample", (20, 200))
def interval(count):
    power = simulated(count, "multilevel")
    model = rd.hpca.HybridPCA().fit(power)
    return Ways(
        lambda: rd.hpca.HybridPCA().fit(power),
        xarray=lambda: model.icc(n_resamples=199),
        share=1 / 199,
    )


@feature("`riemdask hpca`", SUBJECTS, "the spectra alone", (8, 80), "mne.io.edf, scipy.signal")
def report(count):
    paths = write_study(count)
    regions = rd.hpca.log_power(rd.meeg.open_recordings(paths)).electrodes.values
    command = ["hpca", "study", "--table", "subjects.csv", "--average", "-o", "report.html"]
    return Ways(lambda: plain_power(paths, regions, RATE, SECONDS), command=command)
