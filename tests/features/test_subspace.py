import numpy as np
import pytest
from numpy.testing import assert_allclose

import riemdask as rd
from riemdask.kernels.leading import leading_eigenpairs
from tests.helpers import reference, relative_error, signals, subspace_signals
from tests.real import indian_pines_windows


def projector(basis):
    return basis @ basis.conj().mT


@pytest.mark.parametrize("case", ["real", "complex", "wide"])
def test_reference_fits(case):
    cases, noise = reference("hppca_fit"), "nonzero" if case == "wide" else 1
    model, item = rd.HeteroscedasticPCA(5, noise=noise, tolerance=1e-11), cases[f"{case}_X"].T
    fit = model.transform(item)
    assert relative_error(projector(fit.basis), projector(cases[f"{case}_U"])) < 1e-8
    assert relative_error(fit.textures, cases[f"{case}_tau"]) < 1e-8
    power = cases["wide_sigma2"] if case == "wide" else 1
    normalised = rd.Points({"basis": fit.basis, "textures": fit.textures / power}, 0)
    assert model.problem(item).cost(normalised) == pytest.approx(cases[f"{case}_cost"], rel=1e-8)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("values", [[5, 4, 3, 2, 1, 0], [3, 3, 3, 1, 1, 1], [1e30, 2e29, 2e29, 0]])
def test_leading_eigenpairs_with_repeated_values_and_split_matrices(dtype, values):
    size = len(values)
    rotations = np.linalg.qr(signals(20, size, size, dtype=dtype))[0]
    rotations[1] = np.eye(size)[::-1]
    matrices = rotations * values @ rotations.conj().mT
    matrices[2] = np.nan
    found, vectors = leading_eigenpairs(matrices, 3)
    good = np.arange(20) != 2
    assert np.isnan(found[2]).all() and np.isnan(vectors[2]).all()
    assert_allclose(found[good], np.tile(values[:3], (19, 1)), rtol=1e-13)
    assert_allclose(projector(vectors[good]), projector(rotations[good, :, :3]), atol=1e-12)


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_shortcut_and_missing_samples_change_nothing(dtype):
    items = subspace_signals(20, 12, 9, 2, dtype=dtype)[0]
    padded = np.concatenate([items, np.full((20, 12, 6), np.nan)], axis=2)
    model = rd.HeteroscedasticPCA(2, tolerance=1e-10)
    short, long = model.transform(items), model.transform(1e-13 * padded)
    assert_allclose(projector(short.basis), projector(long.basis), atol=1e-8)
    assert_allclose(short.textures * 1e-26, long.textures[:, :9], rtol=1e-6)
    assert np.isnan(long.textures[:, 9:]).all()


@pytest.mark.parametrize("shape", [(200, 49), (20, 300)])
def test_the_default_noise_power_is_unbiased(shape):
    items = subspace_signals(16, *shape, 3, snr=1000)[0]
    # A floor above all textures leaves each at the floor times the noise power.
    powers = rd.HeteroscedasticPCA(3, floor=1e9).transform(items).textures / 1e9
    assert powers.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("dtype", [float, complex])
def test_errors_come_near_their_bounds_and_beat_plain_pca(dtype):
    items, bases, textures = subspace_signals(60, 20, 2000, 5, snr=10, dtype=dtype)
    fits = rd.HeteroscedasticPCA(5, noise=1).transform(items)
    plain = np.linalg.eigh(items @ items.conj().mT)[1][..., -5:]
    ours, theirs = (
        rd.distance(x, bases, rd.Grassmann(), squared=True) for x in (fits.basis, plain)
    )
    bound = np.mean([rd.cramer_rao_bounds(tau, 20, 5).subspace for tau in textures])
    assert 0.9 * bound < ours.mean() < min(1.2 * bound, theirs.mean())

    items, _, textures = subspace_signals(2, 30, 2000, 20, snr=1e4, dtype=dtype)
    fits = rd.HeteroscedasticPCA(20, noise=1).transform(items)
    bound = rd.cramer_rao_bounds(textures[0], 30, 20, is_complex=dtype is complex).textures
    assert (np.log(fits.textures / textures)[0] ** 2).sum() == pytest.approx(bound, rel=0.2)


def test_too_high_a_rank_is_named():
    items = subspace_signals(4, 6, 20, 2)[0]
    with pytest.raises(rd.InputError, match="below both the 6 channels"):
        rd.HeteroscedasticPCA(6).transform(items)
    with pytest.raises(rd.InputError, match="at most 2 dimensions"):
        rd.HeteroscedasticPCA(2).transform(items[:, [0, 1, 0, 1]])


def test_indian_pines_has_the_published_spreads(data):
    windows, truth = indian_pines_windows()
    points = rd.HeteroscedasticPCA(5, noise="nonzero", tolerance=1e-3).transform(windows)
    assert len(truth) == 9859
    assert rd.TexturedSubspaces().scaled(
        points[np.random.default_rng(0).permutation(9859)]
    ).spreads == pytest.approx((4.81, 92.77), rel=0.01)
