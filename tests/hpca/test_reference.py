"""Against the numbers of the authors' R programs."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import riemdask as rd
from benchmarks.hpca_errors import squared_error, subspace_error
from riemdask.engine.block import Block
from riemdask.hpca import marginals, passes
from riemdask.hpca.likelihood import Design, Likelihood
from tests.helpers import reference

SURFACES, CURVES = reference("hpca_3d_sparse"), reference("hpca_multilevel")
AXES = ("region", "frequency", "segment")
LEVELS, KINDS = ("between", "within"), ("regional", "functional")


def surfaces(group):
    """The values and the stored means of a group, on five axes."""
    return SURFACES["y"][group - 1][:, None], (SURFACES["mu"] + SURFACES["eta"][group - 1])[None]


def curves(group):
    return CURVES["y"][group - 1][..., None], (CURVES["mu"] + CURVES["eta"][group - 1])[..., None]


def raw_covariances(values, means):
    block = Block(values, np.zeros(len(values), np.uint8), np.arange(len(values)))
    return marginals.raw_covariances(passes.products([means], 0, block), passes.observed(values)[1])


def likelihood(values, means, bases):
    filled, masks, _ = passes.observed(values)
    inner, squares = passes.projections(filled, masks, means, bases)
    return Likelihood(Design(bases, values.shape[1]), inner, squares, masks)


@pytest.mark.parametrize("group", [1, 2])
def test_raw_covariances(group):
    for axis, found in zip(AXES, raw_covariances(*surfaces(group))[0], strict=True):
        assert_allclose(found, SURFACES[f"raw_{axis}_{group}"], rtol=0, atol=1e-12)
    for level, matrices in zip(LEVELS, raw_covariances(*curves(group)), strict=True):
        for kind, found in zip(KINDS, matrices, strict=False):
            stored = CURVES[f"raw_{level}_{kind}_{group}"]
            assert_allclose(found, (stored + stored.T) / 2, rtol=0, atol=1e-12)


@pytest.mark.parametrize("group", [1, 2])
def test_variances_and_scores_from_the_stored_components(group):
    model = likelihood(*surfaces(group), [[SURFACES[f"vec_{axis}_{group}"] for axis in AXES]])
    stored = np.append(SURFACES[f"kappa_{group}"], SURFACES[f"sigma2_{group}"])
    found = model.maximize(1e-13, 100)[0].parameters
    assert_allclose(found[:-1], stored[:-1], rtol=5e-3)
    assert_allclose(found[-1], stored[-1], rtol=1e-4)
    # The program's last three scores do not minimise the penalised sum of squares.
    scores = model.design.scores(stored, model.inner, model.masks)
    assert_allclose(scores[:-1], SURFACES[f"scores_{group}"][:-1].reshape(9, -1), atol=1e-4)


@pytest.mark.parametrize(("group", "published"), [(1, -984.2), (2, -830.1)])
def test_the_multilevel_likelihood_is_no_lower(group, published):
    bases, stored = [], []
    for level in LEVELS:
        bases.append([*(CURVES[f"vec_{level}_{kind}_{group}"] for kind in KINDS), np.ones((1, 1))])
        variances = np.zeros([matrix.shape[1] for matrix in bases[-1][:2]])
        places = tuple(CURVES[f"full_index_{level}_{group}"].T)
        variances[places] = CURVES[f"full_kappa_{level}_{group}"]
        stored += list(variances.ravel())
    model = likelihood(*curves(group), bases)
    theirs = model.at(np.append(stored, CURVES[f"full_sigma2_{group}"])).deviance
    assert -theirs / 2 == pytest.approx(published, abs=0.06)
    assert model.maximize(1e-10, 100)[0].deviance < theirs


def test_the_whole_fit_in_three_dimensions():
    grids = {axis: SURFACES[axis] for axis in AXES[1:]}
    power = xr.DataArray(np.concatenate(SURFACES["y"]), grids, ("subject", *AXES))
    model = rd.hpca.HybridPCA(n_basis=13).fit(power, np.repeat([1, 2], 10))
    assert (model.n_components_ == 3).all()
    assert squared_error(model.mean_.values, SURFACES["mu"]) <= 1e-5
    assert squared_error(model.shifts_.values, SURFACES["eta"]) <= 2e-3
    for group in 1, 2:
        for axis in AXES:
            found, stored = (
                model.components_[axis].sel(group=group),
                SURFACES[f"vec_{axis}_{group}"],
            )
            assert subspace_error(found, stored.T, grids.get(axis)) <= 2e-3
        assert_allclose(model.noise_variance_.sel(group=group), SURFACES[f"sigma2_{group}"], 5e-3)
        total = SURFACES[f"kappa_{group}"].sum()
        assert_allclose(model.variances_.sel(group=group).sum(), total, 0.03)


def test_the_whole_multilevel_fit():
    dims = "subject", "condition", "region", "time"
    power = xr.DataArray(np.concatenate(CURVES["y"]), {"time": CURVES["t"]}, dims)
    model = rd.hpca.HybridPCA().fit(power, np.repeat([1, 2], 15))
    assert squared_error(model.mean_.values, CURVES["mu"]) <= 5e-4
    assert squared_error(model.shifts_.values, CURVES["eta"]) <= 5e-4
    assert_allclose(model.icc_, CURVES["icc"], atol=0.02)
    for group in 1, 2:
        assert_allclose(
            model.noise_variance_.sel(group=group), CURVES[f"full_sigma2_{group}"], 0.03
        )
        for level in LEVELS:
            for axis, kind, grid in zip(dims[2:], KINDS, (None, CURVES["t"]), strict=True):
                found = model.components_[axis].sel(group=group, level=level)
                assert (
                    subspace_error(found, CURVES[f"vec_{level}_{kind}_{group}"].T[:2], grid) <= 0.02
                )
