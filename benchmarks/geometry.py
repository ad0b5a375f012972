"""Speed as a multiple of pyRiemann's: one core, float64, simulated matrices, the same answers."""

import sys
from functools import partial
from unittest.mock import patch

import numpy as np
from pyriemann.classification import MDM
from pyriemann.clustering import Kmeans
from pyriemann.geometry.covariance import covariances
from pyriemann.geometry.distance import distance_riemann
from pyriemann.geometry.mean import mean_riemann
from pyriemann.tangentspace import TangentSpace

import riemdask as rd
from benchmarks.common import race, row, use_one_core

COUNTS = {
    3: 50_000,
    5: 30_000,
    8: 20_000,
    13: 10_000,
    17: 8000,
    23: 4000,
    32: 3000,
    48: 1500,
    64: 1000,
}


def simulate(count, size, length=None, dtype=float):
    """Signals of nine classes, each with its own mixing, and their labels."""
    random, labels = np.random.default_rng(size), np.arange(count) % 9
    noise = random.standard_normal((count, size, length or 3 * size + 6))
    if dtype is complex:
        noise = noise + 1j * random.standard_normal(noise.shape)
    return (np.eye(size) + 0.3 * random.standard_normal((9, size, size)) / size**0.5)[
        labels
    ] @ noise, labels


def speed(ours, peer, tolerance=1e-7, repeats=3):
    (fast, slow), (result, expected) = race(ours, peer, repeats=repeats)
    np.testing.assert_allclose(np.ravel(result), np.ravel(expected), atol=tolerance)
    return f"{slow / fast:.1f}"


def four_speeds(count, size, repeats=3):
    signals, labels = simulate(max(count, 180), size)
    training = rd.Covariance().transform(signals)
    points = training[:count]
    tangents = [kind().fit(training[:180]) for kind in (rd.TangentSpace, TangentSpace)]
    centroids = [kind().fit(training[:180], labels[:180]) for kind in (rd.NearestCentroid, MDM)]
    timed = partial(speed, repeats=repeats)
    return (
        timed(lambda: rd.distance(points, points[0]), lambda: distance_riemann(points, points[0])),
        timed(*(partial(model.transform, points) for model in tangents)),
        timed(lambda: rd.mean(points), lambda: mean_riemann(points, tol=1e-8)),
        timed(*(partial(model.predict, points) for model in centroids)),
    )


def sizes():
    row("p", "Matrices", "Distance", "Tangent vectors", "Mean", "Nearest centroid", header=True)
    for size, count in COUNTS.items():
        row(size, count, *four_speeds(count, size))
    for size in 3, 13, 32, 64:
        row(size, 10, *four_speeds(10, size, repeats=30))


def random_seeds(points, count, init, random_state, **_):
    return points[np.random.default_rng(0).choice(len(points), count, replace=False)]


def estimators():
    row("Work", "Speed", header=True)
    signals, _ = simulate(5000, 13, 45)
    for name, peer, count, options in [
        ("sample", "scm", 5000, {}),
        ("oas", "oas", 2000, {}),
        ("tyler", "tyl", 500, {"tol": 1e-8, "n_iter_max": 1000}),
    ]:
        ours = partial(rd.Covariance(name).transform, signals[:count])
        row(
            f"Covariance, {name}",
            speed(ours, partial(covariances, signals[:count], peer, **options), 1e-6),
        )

    points = rd.Covariance().transform(signals[:2000])
    # pyRiemann 0.12 seeds through a private method that scikit-learn 1.10 has changed.
    with patch("pyriemann.clustering._init_centroids", random_seeds):
        (fast, slow), models = race(
            lambda: rd.KMeans(9, n_init=2, tolerance=1e-4).fit(points),
            lambda: Kmeans(9, n_init=2, tol=1e-4, random_state=0).fit(points),
            repeats=2,
        )
    ours, peer = ((model.transform(points).min(axis=1) ** 2).sum() for model in models)
    row(f"k-means, inertia {ours / peer:.3f} of the peer's", f"{slow / fast:.1f}")
    radar = rd.Covariance().transform(simulate(50_000, 3, dtype=complex)[0])
    pair = (partial(function, radar, radar[0]) for function in (rd.distance, distance_riemann))
    row("Distance, complex 3 × 3", speed(*pair))


if __name__ == "__main__":
    use_one_core()
    for table in sizes, estimators:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()
            print()
