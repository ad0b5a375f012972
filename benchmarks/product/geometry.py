"""Means, distances and tangent vectors."""

from functools import partial

import numpy as np
from pyriemann.datasets import sample_gaussian
from pyriemann.geometry.distance import distance, pairwise_distance
from pyriemann.geometry.mean import gmean
from pyriemann.tangentspace import TangentSpace

import riemdask as rd
from benchmarks.product.harness import Ways, chunked, feature, in_batches, on_arrays
from benchmarks.product.inputs import matrices, signals

SMALL = "of 11 × 11"
METRICS = {name: name for name in ("riemann", "logeuclid", "euclid", "wasserstein")}
METRICS["kl"] = "kullback_sym"
SHAPES = {SMALL: (11, float), "of 90 × 90": (90, float), "of 4 × 4, complex": (4, complex)}


def mean(metric, shape, count):
    options = {"tol": 1e-8} if metric in ("riemann", "wasserstein") else {}
    peer = partial(gmean, metric=METRICS[metric], **options)
    return on_arrays(partial(rd.mean, metric=metric), peer, matrices(count, *shape), same=1e-6)


def distances(metric, shape, count):
    points = matrices(count, *shape)
    peer = in_batches(lambda x: distance(x, points[0], METRICS[metric]).ravel())
    work = partial(rd.distance, other=points[0], metric=metric)
    return on_arrays(work, peer, points, max(100, count // 5), None if metric == "kl" else 1e-6)


def tangents(metric, shape, count):
    points = matrices(count, *shape)
    work, peer = (
        kind(metric).fit(points[:50]).transform for kind in (rd.TangentSpace, TangentSpace)
    )
    return on_arrays(work, in_batches(peer), points, max(100, count // 5))


for name, prepare in {"mean": mean, "distance": distances, "TangentSpace": tangents}.items():
    many = 20_000 if prepare is mean else 100_000
    for metric in [*METRICS][:-1] if prepare is tangents else METRICS:  # "kl" has no vectors.
        feature(f"`{name}`, {metric}", SMALL, "pyRiemann", (100, many))(
            partial(prepare, metric, SHAPES[SMALL])
        )
    for unit, sizes in ("of 90 × 90", (20, many // 100)), ("of 4 × 4, complex", (100, many)):
        feature(f"`{name}`, riemann", unit, "pyRiemann", sizes)(
            partial(prepare, "riemann", SHAPES[unit])
        )


@feature("`mean`, groups of 50", SMALL, "pyRiemann", (200, 20_000))
def group_means(count):
    def peer(x):
        return np.array([gmean(group, tol=1e-8) for group in x.reshape(-1, 50, 11, 11)])

    work = partial(rd.mean, groups=np.arange(count) // 50)
    return on_arrays(work, peer, matrices(count), 5000, 1e-6)


@feature("`pairwise_distances`, to 50", SMALL, "pyRiemann", (50, 5000))
def pairs(count):
    points = matrices(count)
    work = partial(rd.pairwise_distances, others=points[:50])
    return on_arrays(work, lambda x: pairwise_distance(x, points[:50]), points, 500, 1e-6)


@feature("`mean`, `Grassmann`", "of 21 × 3", "NumPy", (100, 20_000))
def subspace_mean(count):
    noise = np.random.default_rng(0).standard_normal((count, 21, 3))
    bases = np.linalg.qr(np.eye(21, 3) + 0.1 * noise)[0]

    def peer(x):
        centre, step = x[0], np.ones(1)
        while np.linalg.norm(step) > 1e-8:
            u, tangents, vt = np.linalg.svd(x @ np.linalg.inv(centre.T @ x) - centre, False)
            step = (u * np.arctan(tangents)[:, None] @ vt).mean(axis=0)
            u, angles, vt = np.linalg.svd(step, False)
            centre = (centre @ vt.T * np.cos(angles) + u * np.sin(angles)) @ vt
        return centre

    return on_arrays(partial(rd.mean, metric=rd.Grassmann()), peer, bases)


@feature("`mean`, `Product` with vectors", SMALL, "pyRiemann, NumPy", (100, 20_000))
def product_mean(count):
    points = matrices(count)
    parts = {
        "matrix": points,
        "row": points[:, 0].copy(),
        "powers": points.diagonal(0, 1, 2).copy(),
    }
    spaces = rd.AffineInvariant(), rd.Euclidean(), rd.PositiveVectors()
    work = partial(rd.mean, metric=rd.Product(dict(zip(parts, spaces, strict=True))))
    lazy = rd.Points({name: chunked(part) for name, part in parts.items()})

    def peer():
        return (
            gmean(points, tol=1e-8),
            parts["row"].mean(0),
            np.exp(np.log(parts["powers"]).mean(0)),
        )

    return Ways(peer, partial(work, rd.Points(parts)), partial(work, lazy))


@feature("`TangentSpace`, `LowRankWasserstein`", "of 11 × 11, rank 7", "NumPy", (100, 50_000))
def low_rank(count):
    factors = signals(count, 11, 7)
    points = factors @ factors.mT

    def peer(x):
        values, vectors = np.linalg.eigh(x)
        roots = vectors[..., -7:] * np.sqrt(values[:, None, -7:])
        u, _, vt = np.linalg.svd(roots.mT @ factors[0])
        return roots @ (u @ vt) - factors[0]

    model = rd.TangentSpace(rd.LowRankWasserstein(7)).fit(points[:50])
    return on_arrays(model.transform, in_batches(peer), points, 10_000)


@feature("`RiemannianGaussian`, sample", "of 5 × 5", "pyRiemann", (20, 20_000))
def sampling(count):
    law, drawn = rd.RiemannianGaussian(np.eye(5), 0.5), min(count, 200)
    return Ways(
        lambda: sample_gaussian(drawn, np.eye(5), 0.5 * 5**0.5, random_state=0),
        lambda: law.sample(count, seed=0),
        share=drawn / count,
    )


@feature("`RiemannianGaussian`, fit", SMALL, "pyRiemann's mean and distances", (100, 20_000))
def fitting(count):
    def peer(x):
        return distance(x, gmean(x, tol=1e-8))

    return on_arrays(rd.RiemannianGaussian.fit, peer, matrices(count))
