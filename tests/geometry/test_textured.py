"""The spaces of NC-MSG and of heteroscedastic PCA."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import riemdask as rd
from riemdask.points import map_parts
from tests.helpers import reference, relative_error, textured_signals


def gappy(step, count=30, seed=0):
    items = textured_signals(count, 3, 10, seed)
    items.mT[np.random.default_rng(seed).random((count, 10)) < 0.15] = np.nan
    return step.transform(items)


def test_reference_divergences_and_centres_of_mixtures():
    case = reference("ncmsg_centroid")
    parts = {"location": case["mu"], "scatter": case["Sigma"]}
    points = rd.Points(parts | {"textures": case["tau"]})
    expected = (case["kl"] + case["kl"].T) / 2
    assert_allclose(rd.pairwise_distances(points), expected, atol=1e-9, rtol=0)
    assert_allclose(rd.distance(points, points[::-1]), expected[::-1].diagonal(), atol=1e-9, rtol=0)
    centre = rd.mean(points, diagnostics=True)
    assert (centre.passes, centre.stop) == (1, "converged")
    assert centre.dispersion == pytest.approx(case["variance"], abs=1e-9)
    plain, centred = (
        rd.mean(rd.Points(parts)),
        rd.mean(rd.Points(parts | {"location": 0 * case["mu"]})),
    )
    found = *centre.point.parts.values(), *plain.parts.values(), centred.scatter
    names = "c_mu", "c_Sigma", "c_tau", "gauss_mu", "gauss_Sigma", "gauss0_Sigma"
    assert max(relative_error(x, case[name]) for x, name in zip(found, names, strict=True)) < 1e-6


def test_reference_distances_and_centre_of_subspaces():
    case = reference("hppca_centroid")
    points = rd.Points({"basis": case["U"], "textures": case["tau"]})
    assert_allclose(rd.pairwise_distances(points, squared=True), case["sq_dist"], atol=1e-9, rtol=0)
    centre = rd.mean(points, tolerance=1e-11)
    assert relative_error(centre.textures, case["c_tau"]) < 1e-9
    assert relative_error(centre.basis @ centre.basis.T, case["c_U"] @ case["c_U"].T) < 1e-9


def test_the_divergence_is_that_of_the_joint_gaussians_on_the_shared_dates():
    points = gappy(rd.NCMSG())
    pair = points[np.isnan(points.textures).any(axis=1)][:2]
    shared = np.isfinite(pair.textures).all(axis=0)
    a, b = (
        block_diag(*np.multiply.outer(x.textures[shared], x.scatter)) for x in (pair[0], pair[1])
    )
    gap = np.tile(pair.location[0] - pair.location[1], shared.sum())
    traces = np.trace(np.linalg.solve(a, b) + np.linalg.solve(b, a)) - 2 * len(a)
    joint = (traces + gap @ (np.linalg.inv(a) + np.linalg.inv(b)) @ gap) / 4
    assert rd.distance(pair[0], pair[1]) == pytest.approx(joint / shared.mean())


@pytest.mark.parametrize("step", [rd.NCMSG(), rd.Gaussian(), rd.HeteroscedasticPCA(1)], ids=repr)
def test_the_centre_of_gappy_points_is_a_minimum_for_any_chunks(step):
    points, weights = gappy(step), np.linspace(1, 2, 30) / 45
    centre = rd.mean(points, weights=weights, diagnostics=True)

    def cost(point):
        return weights @ rd.distance(points, point, squared="basis" in points.parts)

    assert centre.dispersion == pytest.approx(cost(centre.point))
    for name in centre.point.parts.keys() - {"basis"}:
        for factor in 0.999, 1.001:
            nudged = centre.point.parts[name].copy()
            nudged.flat[0] *= factor
            assert cost(rd.Points({**centre.point.parts, name: nudged}, 0)) > cost(centre.point)
    lazy = map_parts(lambda part: da.from_array(part, (7, *part.shape[1:])), points)
    assert rd.distance(rd.mean(lazy, weights=weights), centre.point) < 1e-7


def test_far_locations_cause_no_cancellation():
    points = gappy(rd.NCMSG())
    far = rd.Points({**points.parts, "location": da.from_array(points.location + 1e7, (7, 3))})
    assert_allclose(rd.mean(far).scatter, rd.mean(points).scatter, rtol=1e-7)
    assert_allclose(rd.pairwise_distances(far), rd.pairwise_distances(points), rtol=1e-7)


@pytest.mark.parametrize("step", [rd.NCMSG(), rd.HeteroscedasticPCA(1)], ids=repr)
def test_a_date_that_a_class_never_had_stays_missing(step):
    items, labels = textured_signals(40, 3, 10), np.arange(40) % 2
    items[::2] += [[30], [0], [0]]
    items[1::2] += [[0], [30], [0]]
    train = items.copy()
    train[::2, :, 4] = np.nan
    model = rd.NearestCentroid().fit(step.transform(train), labels)
    assert np.argwhere(np.isnan(model.centroids_.textures)).tolist() == [[0, 4]]
    assert model.score(step.transform(items), labels) == 1
    with pytest.raises(rd.InputError, match="of 9 and of 10 samples"):
        model.predict(step.transform(items[:, :, 1:]))


def test_gamma_shares_out_the_mean_squared_distance():
    points = rd.HeteroscedasticPCA(1).transform(textured_signals(320, 3, 10))
    space = rd.KMeans(2, rd.TexturedSubspaces(0.25), n_init=1).fit(points).space_
    for name, share in ("basis", 0.75), ("textures", 0.25):
        table = rd.pairwise_distances(points.parts[name], metric=space.spaces[name], squared=True)
        assert space.weights[name] * table.mean() == pytest.approx(share, rel=0.02)
