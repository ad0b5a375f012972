"""Signals to points."""

from functools import partial

import numpy as np
from pyriemann.estimation import CrossSpectra
from pyriemann.geometry.covariance import covariances
from scipy.signal import butter, sosfiltfilt

import riemdask as rd
from benchmarks.heteroscedastic import numpy_ncmsg, numpy_pca
from benchmarks.maps import numpy_seasonal
from benchmarks.product.harness import Ways, feature, in_batches, on_arrays
from benchmarks.product.inputs import signals
from tests.helpers import subspace_signals

SERIES, TRIALS = "of 11 × 37", "of 27 × 750"
TIGHT = {"tol": 1e-8, "n_iter_max": 1000}
BANDS = [(4, 8), (8, 13), (13, 30)]


def covariance(method, peer, peer_items, same, count, shape=(), **options):
    theirs = in_batches(partial(covariances, estimator=peer, **options), 512)
    work = rd.Covariance(method).transform
    return on_arrays(work, theirs, signals(count, *shape), peer_items, same)


for method, peer, large, peer_items, same, options in [
    ("sample", "scm", 200_000, 50_000, 1e-12, {}),
    ("oas", "oas", 200_000, 500, 1e-12, {}),
    ("ledoit_wolf", "lwf", 200_000, 500, 1e-12, {}),
    ("tyler", "tyl", 20_000, 200, 1e-6, TIGHT),
    ("student", "stu", 20_000, 200, 1e-6, TIGHT),
    # pyRiemann's Huber estimate has no fixed point here, so it keeps its own limit of 50 steps.
    ("huber", "hub", 20_000, 200, None, {}),
]:
    feature(f"`Covariance`, {method}", SERIES, "pyRiemann", (100, large))(
        partial(covariance, method, peer, peer_items, same, **options)
    )
for method, peer, unit, shape, large in [
    ("sample", "scm", TRIALS, (27, 750), 3000),
    ("oas", "oas", TRIALS, (27, 750), 3000),
    ("sample", "scm", "of 4 × 37, complex", (4, 37, complex), 200_000),
]:
    feature(f"`Covariance`, {method}", unit, "pyRiemann", (100, large))(
        partial(covariance, method, peer, large // 4, 1e-12, shape=shape)
    )


@feature("`SeasonalCovariance`", SERIES, "NumPy", (100, 100_000))
def seasonal(count):
    series = signals(count)
    model = rd.SeasonalCovariance().fit(series[:100])
    peer = partial(numpy_seasonal, seasonal=model, positions=(np.arange(37) + 0.5) / 37)
    return on_arrays(model.transform, in_batches(peer, 512), series, 10_000, 1e-10)


@feature("`Gaussian`", SERIES, "NumPy, pyRiemann", (100, 200_000))
def gaussian(count):
    def peer(x):
        return np.concatenate([x.mean(axis=2, keepdims=True), covariances(x, "scm")], axis=2)

    return on_arrays(rd.Gaussian().transform, in_batches(peer, 512), signals(count), 50_000)


@feature("`NCMSG`", SERIES, "NumPy", (100, 20_000))
def ncmsg(count):
    model = rd.NCMSG()
    peer = in_batches(partial(numpy_ncmsg, model=model), 256)
    return on_arrays(model.transform, peer, signals(count), 2048)


def subspaces(dtype, count):
    model = rd.HeteroscedasticPCA(3, noise=1.0)
    items = subspace_signals(count, 21, 37, 3, dtype=dtype)[0]
    return on_arrays(model.transform, in_batches(partial(numpy_pca, model=model), 256), items, 1024)


feature("`HeteroscedasticPCA`", "of 21 × 37", "NumPy", (100, 10_000))(partial(subspaces, float))
feature("`HeteroscedasticPCA`", "of 21 × 37, complex", "NumPy", (100, 5000))(
    partial(subspaces, complex)
)


@feature("`minimize`", "samples of 11", "NumPy, by sweeps", (37, 3700))
def descent(length):
    model, item = rd.NCMSG(), signals(1, 11, length)
    return Ways(
        lambda: numpy_ncmsg(item, model), lambda: rd.minimize(model.problem(item[0]), "conjugate")
    )


@feature("`FilterBank`, 3 bands", TRIALS, "SciPy, pyRiemann", (20, 2000))
def filter_bank(count):
    def peer(x):
        filters = (butter(4, band, "bandpass", fs=250, output="sos") for band in BANDS)
        return np.stack([covariances(sosfiltfilt(sos, x), "scm") for sos in filters], axis=1)

    work = rd.FilterBank(BANDS, rate=250).transform
    return on_arrays(work, in_batches(peer, 32), signals(count, 27, 750), 256, 1e-9)


@feature("`CrossSpectra`", TRIALS, "pyRiemann", (20, 1000))
def cross_spectra(count):
    peer = CrossSpectra(window=256, overlap=0.5, fmin=1, fmax=40, fs=256).transform
    work = rd.CrossSpectra(1, 40, rate=256).transform
    return on_arrays(work, peer, signals(count, 27, 750), 200)
