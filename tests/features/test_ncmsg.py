import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import riemdask as rd
from tests.helpers import reference, relative_error, spatial_folds, textured_signals

PENALTIES = ["kl", "l1", "l2", "bw", "af"]


@pytest.mark.parametrize("case", range(11))
def test_reference_fits(case):
    cases = reference("ncmsg_fit")
    model = rd.NCMSG(str(cases["penalty"][case]), cases["beta"][case], tolerance=1e-10)
    fit, (close, cost) = model.transform(cases["X"][case].T), (1e-6, 1e-12)
    if model.penalty == "L1":
        close, cost = 1e-4, 1e-8
    for name, theirs in ("location", "mu"), ("scatter", "Sigma"), ("textures", "tau"):
        assert relative_error(fit.parts[name], cases[theirs][case]) < close
    assert abs(model.problem(cases["X"][case].T).cost(fit) - cases["F"][case]) < cost


@pytest.mark.parametrize("penalty", ["kl", "l2", "bw", "af"])
@pytest.mark.parametrize(("shape", "kappa"), [((5, 20), None), ((8, 5), 2.0), ((1, 9), None)])
def test_fits_are_stationary(penalty, shape, kappa):
    item = textured_signals(1, *shape)[0]
    model = rd.NCMSG(penalty, 0.5, kappa=kappa, tolerance=1e-11)
    fit, problem = model.transform(item), model.problem(item)
    gradient = problem.gradient(fit)
    assert problem.inner(fit, gradient, gradient) < 1e-19
    assert np.prod(fit.textures) == pytest.approx(1)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_missing_dates_are_as_if_absent_and_neighbours_do_not_matter(penalty):
    items, model = textured_signals(20, 4, 15), rd.NCMSG(penalty, 0.2)
    gappy = items.copy()
    gappy[3, 1, [0, 7]] = np.nan
    whole, fits = model.transform(items), model.transform(gappy)
    alone = model.transform(np.delete(items[3], [0, 7], axis=1))
    assert_allclose(fits.scatter[3], alone.scatter, rtol=1e-9)
    assert_allclose(np.delete(fits.textures[3], [0, 7]), alone.textures, rtol=1e-9)
    assert np.isnan(fits.textures[3, [0, 7]]).all()
    for name, part in fits.parts.items():
        assert_array_equal(np.delete(part, 3, 0), np.delete(whole.parts[name], 3, 0))
        assert_array_equal(part[11], model.transform(items[11]).parts[name])


@pytest.mark.parametrize(("penalty", "power"), list(zip(PENALTIES, [0, 2, 4, 2, 0], strict=True)))
@pytest.mark.parametrize("unit", [1e-13, 1e4])
def test_a_change_of_unit_is_a_change_of_beta(penalty, power, unit):
    items = textured_signals(5, 4, 15)
    expected = rd.NCMSG(penalty, 0.2).transform(items)
    scaled = rd.NCMSG(penalty, 0.2 * unit**power).transform(items * unit)
    assert_allclose(scaled.scatter / unit**2, expected.scatter, rtol=1e-8)
    assert_allclose(scaled.location / unit, expected.location, rtol=1e-8)


def test_a_strong_penalty_leaves_the_mean_and_a_sphere():
    item = textured_signals(1, 4, 15)[0]
    fit = rd.NCMSG(beta=1e9).transform(item)
    assert_allclose(fit.location, item.mean(axis=1), atol=1e-7)
    assert_allclose(fit.scatter, item.var(axis=1).mean() * np.eye(4), atol=1e-7)


@pytest.mark.parametrize("model", [rd.NCMSG(), rd.Gaussian(), rd.HeteroscedasticPCA(2)], ids=repr)
def test_bad_items_get_a_status(model):
    items = textured_signals(8, 4, 15)
    expected = model.transform(items)
    items[0], items[1], items[2, :, 1:] = np.nan, [[1], [2], [3], [4]], np.nan
    with pytest.warns(rd.BadItemsWarning, match="3 of 8"):
        fits = model.transform(items)
    causes = rd.Status.NO_DATA, rd.Status.CONSTANT, rd.Status.TOO_FEW_SAMPLES
    assert fits.status.tolist() == [*causes, 0, 0, 0, 0, 0]
    for name, part in fits.parts.items():
        assert np.isnan(part[:3]).all()
        assert_array_equal(part[3:], expected.parts[name][3:])


def test_failures_are_named():
    items = textured_signals(4, 4, 15)
    with pytest.raises(rd.InputError, match=r"still off by .* after 2 iterations"):
        rd.NCMSG(max_iter=2).transform(items)
    with pytest.raises(rd.InputError, match="collapses; raise beta"):
        rd.NCMSG("af", 1e-3).transform(items[:, :, :3])
    with pytest.raises(rd.InputError, match="no minimum"):
        rd.NCMSG(beta=0).transform(items)
    with pytest.raises(rd.InputError, match="real values"):
        rd.NCMSG().transform(items * 1j)
    with pytest.raises(rd.InputError, match=r"14 dates .* fitted on 15"):
        rd.NCMSG().fit(items).transform(items[:, :, 1:])


def test_the_plain_gaussian_is_the_mean_and_the_covariance():
    for items in textured_signals(20, 4, 15), textured_signals(1, 40, 900):
        fits = rd.Gaussian().transform(items)
        assert_allclose(fits.location, items.mean(axis=2))
        assert_allclose(fits.scatter[0], np.cov(items[0], bias=True), atol=1e-12)


@pytest.mark.parametrize(
    ("step", "accuracy"),
    [(rd.NCMSG(), 0.86), (rd.Gaussian(), 0.84), (rd.HeteroscedasticPCA(2), 0.7)],
    ids=repr,
)
def test_rondonia_gets_the_same_labels_as_reflectances_and_as_counts(rondonia, step, accuracy):
    folds, model, labels = spatial_folds(rondonia), make_pipeline(step, rd.NearestCentroid()), {}
    for unit in 1, 1e4:
        labels[unit] = np.empty_like(rondonia.label.values)
        for test in (folds == fold for fold in range(3)):
            model.fit(rondonia[~test] * unit, rondonia.label[~test])
            labels[unit][test] = model.predict(rondonia[test] * unit)
    assert_array_equal(labels[1], labels[1e4])
    assert (labels[1] == rondonia.label).mean() > accuracy
