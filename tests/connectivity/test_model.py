import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import ledoit_wolf
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, ShuffleSplit

import riemdask as rd
from riemdask.connectivity import (
    GraphicalModel,
    StabilitySelection,
    StructureToFunction,
    correlations,
    evaluate,
    read_connectomes,
)
from tests.connectivity.oracles import acceptance_figures, use_tasks_of
from tests.helpers import no_compute

COHORT = rd.simulate_connectomes(24, 8, n_times=300)
A, F = COHORT.structure, COHORT.series
A.flags.writeable = F.flags.writeable = False
C = np.array([np.corrcoef(series) for series in F])
REGIONS, SUBJECTS = list("abcdefgh"), [f"s{n}" for n in range(24)]
NAMES = {"subject": SUBJECTS, "region": REGIONS}
NAMED_A = xr.DataArray(A, NAMES | {"region2": REGIONS})
NAMED_F = xr.DataArray(F, NAMES, ("subject", "region", "time"))


@pytest.fixture(scope="module")
def expected():
    return StructureToFunction().fit(A, F).predict(A)


def spoilt(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize("seed", range(2))
def test_learns_the_simulated_truth_and_nothing_else(seed):
    found = acceptance_figures(seed)
    assert found["folds with the true support and order"] == 5
    assert found["model"] <= 0.55 and found["model, riemann"] <= 0.6
    assert found["entry-wise Lasso"] > found["model"]
    assert 0.97 <= found["permuted structure"] <= 1.05
    assert 0.97 <= found["model, no effect"] <= 1.05
    assert found["true pairs kept"] >= 0.9
    assert max(found["false per target, effect 0.1"], found["false per target, effect 0"]) <= 0.1


def test_simulated_series_have_the_stated_correlations():
    cohort = rd.simulate_connectomes(2, 8, n_times=100_000)
    assert_allclose(correlations(cohort.series), cohort.correlations, atol=0.015)


def test_real_connectomes_are_predicted_about_as_well_as_by_the_mean(data):
    folder = data / "connectomes" / "*"
    cohort = read_connectomes(folder / "structural" / "DTI_CM.mat", folder / "functional")
    validation = evaluate(StructureToFunction(), *cohort)
    found = validation.summary()["correlation"]
    assert found["training mean"] == pytest.approx(0.638, abs=1e-3)
    assert found["model"] >= 0.95 * found["training mean"]
    assert validation.scores["subject"][0] == "NAP_001"
    with pytest.raises(rd.InputError, match=r"isolates \d+ of 94 regions"):
        StructureToFunction("bonferroni").fit(*cohort)


FORMS = {
    "lists": lambda: (A.tolist(), list(F)),
    "time first": lambda: (A, F.mT),
    "padded": lambda: (A, np.insert(F, [7, 300, 300], np.nan, axis=2)),
    "other units": lambda: (A, 1e-13 * (F + 100)),
    "lazy": lambda: (da.from_array(A, 5), da.from_array(F, (5, 3, 100))),
    "matrices": lambda: (A, C),
    "zero diagonals": lambda: (A + np.eye(8), C * (1 - np.eye(8))),
    "no diagonals": lambda: (A, np.where(np.eye(8), np.nan, C)),
    "triangles": lambda: (np.triu(A), np.tril(C, -1)),
    "covariances": lambda: (A, [np.cov(series) for series in F]),
    "asymmetric": lambda: (np.triu(A) * 1.5 + np.tril(A) * 0.5, F),
    "sparse": lambda: (list(map(scipy.sparse.csr_array, A)), F),
    "by name": lambda: (NAMED_A, NAMED_F[::-1, ::-1].transpose("time", ...)),
    "frames": lambda: (
        {name: pd.DataFrame(x, REGIONS, REGIONS) for name, x in zip(SUBJECTS, A, strict=True)},
        {SUBJECTS[n]: pd.DataFrame(F[n, ::-1].T, columns=[*"HGFEDCBA"]) for n in range(24)[::-1]},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_model(form, expected):
    assert_allclose(StructureToFunction().fit(*FORMS[form]()).predict(A), expected, atol=1e-9)


def test_series_of_any_length_and_short_ones_are_shrunk():
    series = [F[0], F[1, :, :50], F[2, :, :6]]
    short = (series[2].T - series[2].mean(axis=1)) / series[2].std(axis=1)
    assert_allclose(correlations(series), [C[0], np.corrcoef(series[1]), ledoit_wolf(short)[0]])
    assert_allclose(correlations([x.T for x in series], time_axis=0), correlations(series))
    assert np.linalg.eigvalsh(correlations(F[0] - F[0].mean(axis=0)))[0] > 1e-3


def test_a_published_matrix_is_lifted_to_the_floor():
    found = correlations(np.corrcoef(F[0, :, :5]).round(2))
    assert np.linalg.eigvalsh(found)[0] == pytest.approx(0.05)
    assert_array_equal(found.diagonal(), 1)


def test_results_come_in_the_kind_of_the_input(expected):
    model = StructureToFunction().fit(NAMED_A, F)
    shuffled = NAMED_A[:, ::-1].assign_coords(age=("subject", range(24))).chunk(subject=5, region=3)
    with no_compute():
        lazy, named = model.predict(da.from_array(A, 5)), model.predict(shuffled)
    assert_allclose(model.predict(A[3]), expected[3])
    assert model.predict({"new": A[0]})["subject"] == "new"
    model.fit(A[:12], F[:12])
    assert_allclose(lazy.compute(), expected)
    assert_allclose(named, expected)
    assert (named.region.values.tolist(), named.age[3], bool(named.chunks)) == (REGIONS, 3, True)


def test_fits_on_a_cluster(client, expected, monkeypatch):
    use_tasks_of(5, monkeypatch)
    model = StructureToFunction().fit(A, da.from_array(F, (12, 8, 100)))
    assert_allclose(model.predict(da.from_array(A, 8)).compute(), expected, atol=1e-12)


def test_excluded_regions_are_never_read():
    model = StructureToFunction(exclude=["c"]).fit(A, spoilt(F, np.s_[:, 2], 0), regions=REGIONS)
    kept = [0, 1, 3, 4, 5, 6, 7]
    smaller = A[:, kept][:, :, kept]
    assert_allclose(
        model.predict(A), StructureToFunction().fit(smaller, F[:, kept]).predict(smaller)
    )


@pytest.mark.parametrize("scale", [1e3, 1e100])
def test_a_prediction_far_from_the_data_warns_and_is_positive_definite(scale):
    model = StructureToFunction().fit(A, F)
    with pytest.warns(UserWarning) as caught:
        found = model.predict(A[:2] * scale)
    assert "another unit" in str(caught[0].message) and "singular" in str(caught[1].message)
    assert np.linalg.eigvalsh(found).min() > 0
    assert_array_equal(found, found.mT)


def test_constrained_predictions_have_no_fill():
    ring = np.roll(np.eye(8), 1, axis=0)
    off = (ring + ring.T + np.eye(8)) == 0
    for constrain in False, True:
        model = StructureToFunction(ring, features="all", constrain=constrain).fit(A, F)
        assert (abs(np.linalg.inv(model.predict(A))[:, off]).max() < 1e-9) == constrain
        assert len(model.connections_) == 28


def test_says_when_structure_is_ignored():
    with pytest.warns(UserWarning, match="ignores a subject's own structure"):
        StructureToFunction(ratio=1).fit(A, F)
    validation = evaluate(StructureToFunction(ratio=1), A, F)
    assert "In 5 of 5 folds the Lasso kept no connection" in rd.format_report(validation)


def test_a_held_out_subject_takes_no_part_in_its_prediction():
    groups = np.arange(24) // 2
    validation = evaluate(StructureToFunction(), A, F, folds=3, groups=groups)
    folds = validation.scores["fold"].values
    assert_array_equal(folds[::2], folds[1::2])
    for test in folds == np.arange(3)[:, None]:
        model = StructureToFunction().fit(A[~test], F[~test])
        assert_allclose(validation.predicted[test], model.predict(A[test]), atol=1e-12)
        assert_allclose(validation.training_mean[test][0], C[~test].mean(axis=0))
        errors = validation.scores["relative"].sel(predictor="model")[test]
        assert_allclose(-model.score(A[test], F[test]), errors.mean())
    with pytest.raises(rd.InputError, match="test each subject once"):
        evaluate(StructureToFunction(), A, F, folds=ShuffleSplit())


def test_works_in_a_search():
    search = GridSearchCV(StructureToFunction(), {"ratio": [0.9, 0.1]}, cv=2, error_score="raise")
    assert search.fit(A, list(F)).best_params_ == {"ratio": 0.1}
    with pytest.raises(NotFittedError):
        StructureToFunction().predict(A)


def test_models_survive_their_files(tmp_path):
    cases = [
        (StructureToFunction(COHORT.support).fit(NAMED_A, F), lambda model: model.predict(NAMED_A)),
        (GraphicalModel(COHORT.support).fit(NAMED_F), lambda model: model.partial_correlation_),
        (
            StabilitySelection(StructureToFunction(), n_splits=5).fit(NAMED_A, F),
            lambda s: s.table(),
        ),
    ]
    for model, result in cases:
        rd.save_model(model, tmp_path / "model", overwrite=True)
        assert result(rd.load_model(tmp_path / "model")).equals(result(model))


@pytest.mark.parametrize(
    ("structure", "series", "options", "message"),
    [
        (NAMED_A, spoilt(F, (3, 2), 0.1), {}, "subject 's3', region 'c' is constant"),
        (A, da.from_array(spoilt(F, (3, 2), 0)), {}, r"subject 3 \(.*region 2 \(.* is constant"),
        (A, spoilt(NAMED_F, (1, 4, 7), np.nan), {}, "'s1', region 'e' is nan at time point 7"),
        ([*A[:23], A[0, 1:, 1:]], NAMED_F, {}, "8 × 8 regions, but .* subject 's23' is 7 × 7"),
        (NAMED_A, [*F[:23], F[0, 1:]], {}, "8 regions, but .* subject 's23' is 7 × 300"),
        (NAMED_A, F[..., :6], {"shrinkage": None}, "6 time points for 8 regions .* 's0'"),
        (NAMED_A, spoilt(F, (2, 1), F[2, 0]), {"shrinkage": None}, "'s2', region '[ab]' is a comb"),
        (NAMED_A[:2], F[:2], {}, r"at least 3 subjects, not 2 \(s0, s1\)"),
        (A, F[1:], {}, "24 subjects have a structural matrix, but 23"),
        (NAMED_A, NAMED_F[1:], {}, "'s0' has a structural matrix but no series"),
        (NAMED_A, NAMED_F.assign_coords(region=[*"abcdefgx"]), {}, "Region 'h' is missing"),
        (spoilt(NAMED_A, (5, 0, 1), -1), F, {}, "'s5', region 'a' has -1 with region 'b'"),
        (spoilt(NAMED_A, 5, 0), F, {}, "no connection in .* 's5'"),
        (NAMED_A, spoilt(C, (4, 2), np.nan), {}, "'s4', region 'c' has nan"),
        (A, 5 * (C - np.eye(8)), {}, "Fisher's z"),
        (A, np.where(np.eye(8), np.inf, C), {}, "inf throughout. If these are Fisher's z"),
        (A, F[..., :8], {}, "not symmetric there. If it is a series, set time_axis"),
        (A, F[..., :8], {"function": "series"}, "Either axis could be time"),
        (A, F, {"time_axis": 0}, "with time along axis 0"),
        (A, F * 1j, {}, "real numbers"),
        ("sc.mat", F, {}, "read_subjects"),
        (A, F, {"ratio": 2}, "ratio must be"),
        (A, F, {"support": A[0]}, "Write 0 or 1"),
        (A, F, {"exclude": ["x"]}, "no region 'x'"),
    ],
)
def test_bad_input_is_named(structure, series, options, message):
    with pytest.raises(rd.InputError, match=message):
        StructureToFunction(**options).fit(structure, series)
