"""Estimators on points. Each is fitted, and then applied to its training items."""

import pickle
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from pyriemann import (
    classification,
    clustering,
    estimation,
    preprocessing,
    spatialfilters,
    transfer,
)
from pyriemann.tangentspace import TangentSpace
from scipy.linalg import orthogonal_procrustes
from sklearn import discriminant_analysis, kernel_approximation, linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riemdask as rd
from benchmarks.geometry import random_seeds
from benchmarks.product.harness import Ways, chunked, computed, feature, on_arrays
from benchmarks.product.inputs import CLASSES, classes, matrices, numbers, signals, vectors

SMALL, MEDIUM, VECTORS = "of 11 × 11", "of 27 × 27", "of 66"
PENALTIES = np.logspace(-5, 10, 100)


def fit_and_apply(model, target):
    method = "predict" if hasattr(model, "predict") else "transform"
    return lambda x: getattr(model.fit(x, target[: len(x)]), method)(x)


def both(ours, peer, points, target, peer_items=None):
    return on_arrays(fit_and_apply(ours, target), fit_and_apply(peer, target), points, peer_items)


def on_sites(work, peer, points, sites, peer_items=None):
    """Domains travel as a coordinate, so there is no way in for a plain array."""
    lazy, labelled = (rd.as_items(x, site=sites) for x in (chunked(points), points))
    part = points[:peer_items]
    return Ways(
        lambda: peer(part),
        dask=lambda: computed(work(lazy)),
        xarray=lambda: work(labelled),
        share=len(part) / len(points),
    )


@feature("`NearestCentroid`", SMALL, "pyRiemann", (100, 50_000))
def centroids(count):
    return both(rd.NearestCentroid(), classification.MDM(), matrices(count), classes(count), 10_000)


@feature("`KMeans`", SMALL, "pyRiemann", (100, 3000))
def kmeans(count):
    def peer(x):
        # pyRiemann 0.12 seeds through a private method that scikit-learn 1.10 has changed.
        with patch("pyriemann.clustering._init_centroids", random_seeds):
            return clustering.Kmeans(CLASSES, n_init=2, tol=1e-4, random_state=0).fit_predict(x)

    model = rd.KMeans(CLASSES, n_init=2, tolerance=1e-4)
    return on_arrays(model.fit_predict, peer, matrices(count))


def on_descriptors(descriptor, model, count):
    """Beside the same model on the sample covariances of the same items."""
    series, labels = signals(count), classes(count)
    plain = rd.Covariance().transform(series)
    inputs = series, chunked(series), rd.as_items(series)
    points = [descriptor.transform(x) for x in inputs]
    points[1] = rd.Points({k: chunked(v) for k, v in points[0].parts.items()})
    work = fit_and_apply(model, labels)
    return Ways(lambda: work(plain), *(lambda x=x: computed(work(x)) for x in points))


for descriptor in rd.NCMSG(), rd.HeteroscedasticPCA(3):
    for model, large in (rd.NearestCentroid(), 20_000), (rd.KMeans(CLASSES, n_init=2), 3000):
        name = f"`{type(model).__name__}` after `{type(descriptor).__name__}`"
        feature(name, "of 11 × 37", "itself after `Covariance`", (100, large))(
            partial(on_descriptors, descriptor, model)
        )


def alignment(method, count):
    points, sites = matrices(count, 27), np.arange(count) // 80

    def peer(x):
        x, y = transfer.encode_domains(x, classes(len(x)), sites[: len(x)])
        x = transfer.TLCenter("").fit_transform(x, y)
        return x if method == "recenter" else transfer.TLScale("", 1.0, True).fit_transform(x, y)

    ways = on_sites(rd.Align(method, "site").fit_transform, peer, points, sites, 1600)
    ways.numpy = lambda: rd.Align(method).fit_transform(points, domains=sites)
    return ways


for method in "recenter", "rescale":
    feature(f"`Align`, {method}", f"{MEDIUM} in domains of 80", "pyRiemann", (240, 8000))(
        partial(alignment, method)
    )


@feature("`Align`, paired", f"{SMALL} in two domains", "pyRiemann, SciPy", (200, 20_000))
def rotation(count):
    points, sites, pairs = matrices(count), *np.divmod(np.arange(count), count // 2)

    def peer():
        x, y = transfer.encode_domains(points, classes(count), sites)
        x = transfer.TLScale("", 1.0, True).fit_transform(
            transfer.TLCenter("").fit_transform(x, y), y
        )
        source, target = np.split(TangentSpace().transform(x), 2)
        return TangentSpace().inverse_transform(target @ orthogonal_procrustes(target, source)[0])

    lazy, labelled = (rd.as_items(x, site=sites, pair=pairs) for x in (chunked(points), points))
    work = rd.Align("paired", "site", reference=0, pair="pair").fit_transform
    return Ways(peer, dask=lambda: work(lazy).compute(), xarray=lambda: work(labelled))


@feature("`LinearDiscriminant`", VECTORS, "scikit-learn", (300, 200_000))
def linear(count):
    peer = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", 0.1)
    return both(rd.LinearDiscriminant(), peer, vectors(count), classes(count))


@feature("`KernelDiscriminant`", VECTORS, "scikit-learn's Nyström and ridge", (600, 50_000))
def kernel(count):
    landmarks = kernel_approximation.Nystroem(n_components=512, random_state=0)
    peer = make_pipeline(landmarks, linear_model.RidgeClassifier())
    return both(rd.KernelDiscriminant(), peer, vectors(count), classes(count))


@feature("`Logistic`", VECTORS, "scikit-learn", (300, 100_000))
def logistic(count):
    peer = linear_model.LogisticRegression(max_iter=2000)
    return both(rd.Logistic(), peer, vectors(count), classes(count))


def ridge(size, count):
    peer = make_pipeline(StandardScaler(), linear_model.RidgeCV(PENALTIES))
    return both(rd.Ridge(), peer, vectors(count, size), numbers(matrices(count, size)))


feature("`Ridge`", VECTORS, "scikit-learn's `RidgeCV`", (300, 100_000))(partial(ridge, 11))
feature("`Ridge`", "of 4095", "scikit-learn's `RidgeCV`", (100, 1500))(partial(ridge, 90))


def across_sites(kind, count):
    """The peer has no site-wise step: it is the plain regression that these models replace."""
    points, sites = matrices(count), np.arange(count) % 4
    target, peer = numbers(points), make_pipeline(linear_model.RidgeCV(PENALTIES))
    if kind is rd.GOPSA:
        peer = make_pipeline(TangentSpace(), peer)
    else:
        points = rd.TangentSpace().fit_transform(points)
    model = kind("site", {site: target[sites == site].mean() for site in range(4)})
    return on_sites(fit_and_apply(model, target), fit_and_apply(peer, target), points, sites)


feature("`DomainIntercept`", VECTORS, "`RidgeCV` alone", (300, 100_000))(
    partial(across_sites, rd.DomainIntercept)
)
feature("`GOPSA`", SMALL, "pyRiemann and `RidgeCV` alone", (300, 10_000))(
    partial(across_sites, rd.GOPSA)
)


@feature("`ReduceRank`", MEDIUM, "pyRiemann", (100, 30_000))
def rank(count):
    reduce = preprocessing.Whitening(dim_red={"n_components": 20})
    peer = make_pipeline(reduce, estimation.Shrinkage())
    return both(rd.ReduceRank(20), peer, matrices(count, 27), classes(count))


@feature("`CSP`", MEDIUM, "pyRiemann", (100, 30_000))
def csp(count):
    return both(rd.CSP(6), spatialfilters.CSP(6), matrices(count, 27), classes(count) % 2)


@feature("`SPoC`", MEDIUM, "pyRiemann", (100, 30_000))
def spoc(count):
    points = matrices(count, 27)
    return both(rd.SPoC(6), spatialfilters.SPoC(6), points, numbers(points))


@feature("`LogDiagonal`", MEDIUM, "NumPy, with no checks", (100, 30_000))
def log_diagonal(count):
    def peer(x):
        return np.log(x.diagonal(0, 1, 2))

    return on_arrays(rd.LogDiagonal().fit_transform, peer, matrices(count, 27), same=1e-12)


@feature("`save_model`, `load_model`", "landmarks", "pickle", (50, 2000))
def model_files(count):
    model = rd.default_classifier().set_params(kerneldiscriminant__n_landmarks=count)
    model.fit(signals(2 * count), classes(2 * count))

    def ours():
        rd.save_model(model, "ours", overwrite=True)
        return rd.load_model("ours")

    def peer():
        Path("peer").write_bytes(pickle.dumps(model))
        return pickle.loads(Path("peer").read_bytes())

    return Ways(peer, ours)
