import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import riemdask as rd
from riemdask.engine.collection import Collection
from tests.helpers import matrices, with_spectrum


def test_pruned_labels_are_the_exhaustive_ones_from_few_distances(pines):
    model = rd.NearestCentroid().fit(pines, pines.label)
    exact = model.transform(pines.values) ** 2
    assert_array_equal(model.predict(pines), model.classes_[exact.argmin(axis=1)])
    pruned = model.space.pruned_divergences(pines.values, model.centroids_, model.log_priors_)
    assert (pruned <= exact * (1 + 1e-9)).all()
    assert np.isclose(pruned, exact, rtol=1e-9, atol=0).sum() < 1.4 * len(pines)


def test_pruning_is_exact_for_bad_and_badly_conditioned_matrices():
    space, centres, offsets = rd.AffineInvariant(), matrices(6, 5), np.linspace(0, 1, 6)
    spectra = [np.logspace(0, decades, 5) for decades in (1, 5, 7, 11)]
    points = np.concatenate([with_spectrum(values) for values in spectra])
    points[3], points[30, 0] = np.nan, 0
    pruned = space.pruned_divergences(points, centres, offsets)
    exact = space.divergences(points, centres) + offsets
    assert np.isnan(pruned[[3, 30]]).all()
    assert_allclose(pruned.min(axis=1), exact.min(axis=1), rtol=1e-9)


@pytest.mark.parametrize("dtype", [float, complex])
def test_pruning_is_exact_among_close_classes_with_priors(dtype):
    points = matrices(5000, 4, dtype=dtype)
    model = rd.NearestCentroid(class_weight={0: 1.2, 3: 0.8}).fit(points[:27], np.arange(27) % 9)
    assert_array_equal(model.predict(points), model.predict_proba(points).argmax(axis=1))


def test_agrees_with_scikit_learn_on_vectors():
    random = np.random.default_rng(0)
    points, weights = (
        random.standard_normal((6000, 2)) + 5 * random.integers(2, size=(6000, 2)),
        random.random(6000),
    )
    ours = rd.KMeans(4, rd.Euclidean(), tolerance=0).fit(points, sample_weight=weights)
    peer = sklearn.cluster.KMeans(4, n_init=4, tol=0, random_state=0).fit(
        points, sample_weight=weights
    )
    assert ours.inertia_ == pytest.approx(peer.inertia_, rel=1e-6)
    assert adjusted_rand_score(ours.labels_, peer.labels_) > 0.999


def test_centroids_are_the_means_of_their_clusters_for_any_chunks(pines):
    points = pines.values[::5]
    model = rd.KMeans(5, n_init=2, tolerance=0).fit(points)
    assert_allclose(
        rd.distance(rd.mean(points, groups=model.labels_), model.centroids_), 0, atol=1e-6
    )
    assert model.inertia_ == pytest.approx((model.transform(points).min(axis=1) ** 2).sum())
    lazy = rd.KMeans(5, n_init=2, tolerance=0).fit_predict(da.from_array(points, (1500, 5, 5)))
    assert_array_equal(lazy, model.labels_)


def test_starts_share_each_pass(monkeypatch):
    points, reduce, passes = matrices(500, 3), Collection.reduce, []
    monkeypatch.setattr(Collection, "reduce", lambda *call: passes.append(1) or reduce(*call))
    with pytest.warns(ConvergenceWarning, match="did not converge in 3 passes"):
        rd.KMeans(6, n_init=8, max_iter=3).fit(points)
    assert len(passes) == 4


def test_an_empty_cluster_is_reseeded():
    # The seeding sample misses the two odd points, so the seeds are all one point.
    points = np.zeros((200_000, 1))
    points[[11, 12]] = [[5], [-9]]
    model = rd.KMeans(3, rd.Euclidean(), n_init=1).fit(points)
    assert sorted(model.centroids_.ravel()) == pytest.approx([-9, 0, 5])


def test_too_few_points_are_refused():
    with pytest.raises(rd.InputError, match="cannot make 8"):
        rd.KMeans().fit(matrices(5, 3))
    with pytest.raises(rd.InputError, match="fewer than 3 distinct"):
        rd.KMeans(3).fit(matrices(2, 3).repeat(10, axis=0))


def test_the_score_is_minus_the_inertia_of_the_good_points():
    points, weights = matrices(200, 3), np.arange(200.0)
    model = rd.KMeans(3).fit(points, sample_weight=weights)
    assert model.score(points, sample_weight=weights) == pytest.approx(-model.inertia_)
    expected = -(rd.pairwise_distances(points[1:], model.centroids_).min(axis=1) ** 2).sum()
    points[0] = np.nan
    with pytest.warns(rd.BadItemsWarning, match="1 of 200"):
        assert model.score(da.from_array(points, (70, 3, 3))) == pytest.approx(expected)
