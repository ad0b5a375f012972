"""Laws that every space obeys."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import riemdask as rd
from riemdask.points import concatenate, map_parts
from tests.helpers import Sphere, matrices, signals


def unitary(size, seed, dtype):
    return np.linalg.qr(signals(1, size, size, seed, dtype)[0])[0]


@dataclass
class Case:
    space: rd.Space
    draw: object
    """(count, size, seed) -> points"""
    isometry: object
    """(points, size, seed) -> points"""


def spd(space, dtype, affine=False, inverse=False):
    def isometry(points, size, seed):
        mixing = signals(1, size, size, seed, dtype)[0] + 3 * np.eye(size)
        mixing = mixing if affine else unitary(size, seed, dtype)
        return mixing @ (np.linalg.inv(points) if inverse else points) @ mixing.conj().T

    return Case(space, lambda count, size, seed: matrices(count, size, seed, dtype), isometry)


def subspaces(dtype):
    def draw(count, size, seed):
        return np.linalg.qr(np.eye(size + 1, 2) + 0.15 * signals(count, size + 1, 2, seed, dtype))[
            0
        ]

    def isometry(points, size, seed):
        return unitary(size + 1, seed, dtype) @ points @ unitary(2, seed, dtype)

    return Case(rd.Grassmann(), draw, isometry)


def vectors(count, size, seed):
    return signals(count, size, 1, seed)[..., 0]


def on_sphere(count, size, seed):
    points = 2 + 0.5 * vectors(count, size, seed)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def rotate(points, size, seed):
    return points @ unitary(size, seed, float)


def product(weights, **parts):
    return Case(
        rd.Product({name: case.space for name, case in parts.items()}, weights),
        lambda *how: rd.Points({name: case.draw(*how) for name, case in parts.items()}),
        lambda x, *how: rd.Points(
            {k: case.isometry(x.parts[k], *how) for k, case in parts.items()}
        ),
    )


POSITIVE = Case(
    rd.PositiveVectors(),
    lambda *how: np.exp(vectors(*how)),
    lambda x, size, _: np.arange(1, size + 1) / x,
)
CASES = {
    f"{name}-{dtype.__name__}": case
    for dtype in (float, complex)
    for name, case in {
        "riemann": spd(rd.AffineInvariant(), dtype, affine=True, inverse=True),
        "kl": spd(rd.KullbackLeibler(), dtype, affine=True, inverse=True),
        "logeuclid": spd(rd.LogEuclidean(), dtype, inverse=True),
        "euclid": spd(rd.Frobenius(), dtype),
        "wasserstein": spd(rd.Wasserstein(), dtype),
        "grassmann": subspaces(dtype),
    }.items()
} | {
    "vectors": Case(rd.Euclidean(), vectors, lambda *how: rotate(*how) + 7),
    "positive": POSITIVE,
    "sphere": Case(Sphere(), on_sphere, rotate),
    "product": product(
        {"basis": 0.9, "textures": 0.1}, basis=subspaces(complex), textures=POSITIVE
    ),
}
every_space = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
with_tangents = pytest.mark.parametrize(
    "case",
    [c for name, c in CASES.items() if name[:2] != "kl"],
    ids=[n for n in CASES if n[:2] != "kl"],
)
any_points = given(size=st.integers(2, 6), seed=st.integers(0, 1000))


def assert_same(space, a, b):
    assert_allclose(rd.distance(a, b, space), 0, atol=5e-7)


@every_space
@any_points
def test_distances_are_symmetric_and_invariant(case, size, seed):
    points = case.draw(5, size, seed)
    table = rd.pairwise_distances(points, metric=case.space)
    assert_allclose(table, table.T, atol=1e-10)
    assert (table + np.eye(5) > 0).all()
    assert_allclose(rd.distance(points, points[::-1], case.space)[:2], table[[0, 1], [4, 3]])
    moved = case.isometry(points, size, seed)
    assert_allclose(rd.pairwise_distances(moved, metric=case.space), table, rtol=1e-6)


@with_tangents
@any_points
def test_exp_undoes_log_and_geodesics_have_constant_speed(case, size, seed):
    space, points = case.space, case.draw(5, size, seed)
    logs = space.log(points[1:], points[0])
    assert_same(space, space.exp(logs, points[0]), points[1:])
    lengths = rd.distance(points[1:], points[0], space)
    assert_allclose(np.linalg.norm(logs.reshape(4, -1), axis=1), lengths)
    between = space.geodesic(points[0], points[1], 0.3)
    assert_allclose(rd.distance(points[:2], between, space), np.array([0.3, 0.7]) * lengths[0])


@every_space
@any_points
def test_the_centre_has_zero_gradient_and_follows_isometries(case, size, seed):
    space, points, weights = case.space, case.draw(12, size, seed), np.arange(12) / 66
    centre = rd.mean(points, space, weights=weights, diagnostics=True)
    cost = weights @ space.divergence(points, centre.point)
    assert centre.dispersion == pytest.approx(cost)
    for n in range(3):
        ahead, behind = (space.geodesic(centre.point, points[n], step) for step in (1e-4, -1e-4))
        slope = (
            weights @ (space.divergence(points, ahead) - space.divergence(points, behind)) / 2e-4
        )
        assert abs(slope) < 1e-6
    moved = rd.mean(case.isometry(points, size, seed), space, weights=weights)
    assert_same(space, case.isometry(centre.point[None], size, seed), moved)


@every_space
def test_any_chunking_gives_the_same_centres(case):
    points, groups = case.draw(2600, 3, 0), np.arange(2600) // 2000
    expected = rd.mean(points, case.space, groups=groups)
    for chunk in 333, 1900:
        lazy = map_parts(
            lambda part, n=chunk: da.from_array(part, (n, *[2] * (part.ndim - 1))), points
        )
        assert_same(case.space, rd.mean(lazy, case.space, groups=groups), expected)
        distances = rd.distance(lazy, expected[0], case.space)
        assert_allclose(distances.compute(), rd.distance(points, expected[0], case.space))


@every_space
def test_a_bad_point_gets_nan(case):
    points = case.draw(4, 3, 0)
    spoilt = concatenate([map_parts(lambda part: part * np.nan, points[:1]), points[1:]])
    with pytest.warns(rd.BadItemsWarning, match="1 of 4"):
        assert np.isnan(rd.distance(spoilt, points[3], case.space)).tolist() == [True] + [False] * 3


def two_classes(case):
    points = case.draw(62, 3, 0)
    labels = np.arange(60) % 2
    members = [
        case.space.geodesic(points[60 + k], points[n], 0.02)[None] for n, k in enumerate(labels)
    ]
    return concatenate(members), labels


@every_space
def test_every_estimator_works_on_every_space(case, tmp_path):
    space, (points, labels) = case.space, two_classes(case)
    models = [
        rd.NearestCentroid(space),
        make_pipeline(rd.Align(metric=space), rd.NearestCentroid(space)),
    ]
    if space.has_distance:
        models.append(make_pipeline(rd.TangentSpace(space), rd.LinearDiscriminant()))
    for n, model in enumerate(models):
        assert cross_val_score(model, points, labels, cv=2, error_score="raise").min() == 1
        rd.save_model(model.fit(points, labels), tmp_path / str(n))
        assert_array_equal(
            rd.load_model(tmp_path / str(n), trusted=[Sphere]).predict(points), labels
        )
    clusters = rd.KMeans(2, space).fit_predict(points)
    assert_array_equal(clusters == clusters[0], labels == 0)


@pytest.mark.parametrize("name", [n for n in CASES if not n.startswith(("euclid", "wasserstein"))])
def test_recentering_brings_domains_together_and_keeps_their_distances(name):
    case, domains = CASES[name], np.arange(40) % 2
    space, points = case.space, case.draw(40, 3, 0)
    aligned = rd.Align(metric=space).fit_transform(points, domains=domains)
    means = rd.mean(aligned, space, groups=domains)
    assert_same(space, means[:1], means[1])
    before, after = (rd.pairwise_distances(x[::2], metric=space) for x in (points, aligned))
    assert_allclose(after, before, atol=1e-9)
