"""Ridge and logistic regression against scikit-learn; models of shifted domains."""

from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riemdask as rd
from riemdask.kernels.hermitian import pack
from riemdask.kernels.spectral import logm
from riemdask.learn import gopsa

REFERENCE = np.load(Path(__file__).parents[1] / "reference" / "alignment.npz")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(200, 30), (40, 300), (40, 40), (41, 40)])
def test_ridge_is_that_of_scikit_learn(shape, weighted):
    random = np.random.default_rng(0)
    vectors = random.standard_normal((shape[0], 5)) @ random.standard_normal((5, shape[1]))
    vectors = 100 + vectors + random.standard_normal(shape)
    targets = vectors[:, :9].sum(axis=1) + 4 * random.standard_normal(shape[0])
    weights = random.uniform(0.2, 3, shape[0]) if weighted else None
    standard = StandardScaler().fit_transform(vectors, sample_weight=weights)
    oracle = RidgeCV(np.logspace(-5, 10, 100)).fit(standard, targets, weights)
    units = 10.0 ** random.integers(-4, 4, shape[1])
    given = da.from_array(np.column_stack([vectors * units, np.full(shape[0], 0.1)]), (17, -1))
    ridge = rd.Ridge().fit(given, targets, weights)
    assert ridge.penalty_ == pytest.approx(oracle.alpha_)
    assert_allclose(ridge.predict(given), oracle.predict(standard))


@pytest.mark.parametrize("width", [6, 90])
def test_ridge_holds_a_subject_out_whole(width):
    random, subjects = np.random.default_rng(0), np.arange(60) % 5
    vectors = random.standard_normal((5, width))[subjects] + random.standard_normal((60, width))
    targets, penalties = random.standard_normal(5)[subjects] + vectors[:, 0], [0.1, 10, 1000]
    held_out = [
        cross_val_predict(Ridge(p), vectors, targets, groups=subjects, cv=LeaveOneGroupOut())
        for p in penalties
    ]
    items = rd.as_items(vectors, subject=subjects).chunk(item=7)
    ridge = rd.Ridge(penalties, standardize=False).fit(items, targets)
    assert_allclose(ridge.errors_, ((held_out - targets) ** 2).mean(axis=1))


@pytest.mark.parametrize("memory", ["512MiB", "1kB"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_is_that_of_scikit_learn(n_classes, memory):
    random = np.random.default_rng(0)
    labels = random.integers(n_classes, size=150) ** 2
    vectors = 5 + random.standard_normal((150, 12)) + random.standard_normal((10, 12))[labels] / 2
    oracle = LogisticRegression(
        alpha=2, class_weight="balanced", tol=1e-10, solver="newton-cholesky"
    )
    with dask.config.set({"riemdask.memory": memory}):
        ours = rd.Logistic(2, class_weight="balanced").fit(da.from_array(vectors, 80), labels)
    expected = oracle.fit(vectors, labels).predict_proba(vectors)
    assert_allclose(ours.predict_proba(vectors), expected, atol=1e-3)
    with pytest.warns(ConvergenceWarning, match="after 1 iterations"):
        rd.Logistic(max_iter=1).fit(vectors, labels)


@pytest.mark.parametrize("method", ["paired", "unpaired"])
def test_rotations_give_the_reference(method):
    align = rd.Align(method)
    ours = [align.fit_transform(REFERENCE["C_source"]), align.transform(REFERENCE["C_target"])]
    expected = [REFERENCE[f"{method}_{domain}"] for domain in ("source", "target")]
    ours, expected = (pack(logm(np.concatenate(both))) for both in (ours, expected))
    signs = np.sign(np.vecdot(ours.T, expected.T)) if method == "unpaired" else 1
    assert np.linalg.norm(ours * signs - expected) < 1e-6 * np.linalg.norm(expected)


def test_pairs_are_found_by_name_in_every_band(tmp_path):
    source, target = (
        xr.concat([domain, 2 * domain[::-1].assign_coords(domain.coords)], "frequency")
        .transpose("item", ...)
        .assign_coords(subject=("item", np.arange(60)))
        for domain in rd.simulate_shift("rotation", 1, 60, 4)
    )
    align = rd.Align("paired", "site", pair="subject")
    expected = align.fit_transform(source)
    rd.save_model(align, tmp_path / "model")
    order = np.random.default_rng(0).permutation(60)
    found = rd.load_model(tmp_path / "model").transform(target[order].chunk(item=25))
    assert_allclose(found, expected[order], atol=1e-6)
    with pytest.raises(rd.InputError, match="do not match those of the reference"):
        rd.Align("paired", "site").fit(source).transform(target[:50])


def test_sessions_of_each_subject():
    matrices = rd.simulate_sites(n_sites=4, n_items=10)
    named = matrices.assign_coords(
        subject=("item", np.arange(40) // 20), session=("item", np.arange(40) // 10 % 2)
    )
    found = rd.Align(domain=("subject", "session")).fit_transform(named)
    assert_allclose(found, rd.Align(domain="site").fit_transform(matrices))


def test_recentering_alone_leaves_the_known_share_of_a_change_of_scale():
    source, target = rd.simulate_shift("scale", 1.5, n_channels=6)
    for method, expected in ("recenter", 0.75), ("rescale", 1):
        model = make_pipeline(rd.Align(method, "site"), rd.TangentSpace(), rd.Ridge())
        score = model.fit(source, source.target).score(target, target.target)
        assert score == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def sites():
    matrices = rd.simulate_sites(n_items=100, seed=1)
    return matrices[matrices.site != "site3"], matrices[matrices.site == "site3"]


def test_gopsa_follows_both_shifts_in_any_unit(sites):
    source, target = sites
    means = {"site3": float(target.target.mean())}
    found = [
        rd.GOPSA(label_means=means).fit(source * unit, source.target).predict(target * unit)
        for unit in (1, 1e-26)
    ]
    assert_allclose(found[0], found[1], atol=1e-5)
    assert found[0].mean() == pytest.approx(means["site3"])
    baseline = make_pipeline(rd.TangentSpace(), rd.DomainIntercept(label_means=means))
    baseline = baseline.fit(source, source.target).score(target, target.target)
    assert r2_score(target.target, found[0]) > max(0.9, baseline)


def test_gopsa_says_what_it_lacks_or_cannot_reach(sites):
    source, target = sites
    model = rd.GOPSA().fit(source, source.target)
    with pytest.raises(rd.InputError, match="'site3' is new, so its mean target is needed"):
        model.predict(target)
    with pytest.warns(ConvergenceWarning, match="its mean target 1000; the nearest"):
        model.predict(target, {"site3": 1000})


@pytest.mark.parametrize("n_subjects", [12, 90])
def test_the_gradient_of_gopsa(n_subjects, monkeypatch):
    def checking(objective, start, *arguments, **options):
        point = start + np.array([0.3, -0.5, 1.0])
        numeric = approx_fprime(point, lambda x: objective(x)[0], 1e-7)
        assert_allclose(objective(point)[1], numeric, rtol=1e-3)
        raise InterruptedError

    monkeypatch.setattr(gopsa, "minimize", checking)
    cohort = rd.simulate_cohort(n_subjects, 4, n_bands=2).compute()
    with pytest.raises(InterruptedError):
        rd.GOPSA(penalty=5, level=-4).fit(cohort, cohort.age)
