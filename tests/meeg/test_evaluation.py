"""Held-out subjects and sites, in Python and on the command line."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app
from riemdask.jobs.meeg import choose_model
from tests import real
from tests.meeg.simulated import raw


@pytest.fixture(scope="module")
def imagery(data):
    return rd.FilterBank((8, 30)).transform(real.motor_trials()).compute()


@pytest.fixture(scope="module")
def arithmetic(data):
    matrices = rd.FilterBank((4, 30)).transform(real.arithmetic_windows()).compute()
    return matrices.assign_coords(label=matrices.session)


@pytest.mark.parametrize(
    ("study", "method", "plain", "aligned"),
    [
        ("imagery", "centroid", 64, 111),
        ("imagery", "tangent", 101, 124),
        ("arithmetic", "centroid", 520, 595),
        ("arithmetic", "tangent", 447, 627),
    ],
)
def test_the_counts_of_pyriemann(request, study, method, plain, aligned):
    matrices = request.getfixturevalue(study)
    scores = rd.meeg.evaluate(rd.meeg.classifier(method), matrices, "label").scores.loc["(all)"]
    assert_allclose(scores["correct"][:2], [aligned, plain], atol=0.01 * len(matrices), rtol=0)


def test_equals_fitting_everything_in_each_fold(imagery):
    for model in rd.meeg.classifier(), rd.meeg.classifier("csp"):
        expected = cross_val_predict(
            model, imagery, imagery.label, groups=imagery.subject, cv=LeaveOneGroupOut()
        )
        assert_array_equal(
            rd.meeg.evaluate(model, imagery, "label").predictions["aligned"], expected
        )


@pytest.mark.parametrize("method", ["tangent", "spoc", "logdiag", "wasserstein"])
def test_no_target_of_the_tested_site_leaks(method):
    cohort, model = rd.simulate_cohort(60, 6, n_bands=2), rd.meeg.regressor(method, domain="site")
    tested = (cohort.site == "site0").values
    honest, scrambled = (
        rd.meeg.evaluate(model, cohort, ages, "site").predictions.iloc[tested, 2:]
        for ages in (cohort.age, np.where(tested, cohort.age[::-1] ** 2, cohort.age))
    )
    pd.testing.assert_frame_equal(honest, scrambled)


def test_age_on_a_new_simulated_site():
    cohort = rd.simulate_cohort(300, 12, rank=8, n_bands=3)
    evaluation = rd.meeg.evaluate(rd.meeg.regressor(domain="site"), cohort, "Age", "site")
    r2 = evaluation.scores.loc["(all)", "r2"]
    assert r2["aligned"] > 0.8 and r2["aligned"] > r2["not aligned"] and r2["dummy"] < 0
    assert len(rd.plot_evaluation(evaluation).axes) == 2


def test_aligning_away_the_target_is_refused(imagery):
    with pytest.raises(rd.InputError, match="constant within each subject"):
        rd.meeg.classifier().fit(imagery, imagery.subject == "S001")
    cohort = rd.simulate_cohort(9, 4)
    with pytest.raises(rd.InputError, match="fewer than two usable items"):
        rd.meeg.regressor(domain="subject").fit(cohort, cohort.age)


def test_patterns_come_back_to_the_sensors():
    random = np.random.default_rng(0)
    mixing, logs = random.standard_normal((9, 5)), random.standard_normal((400, 5))
    mixing[:3] *= 1e-3
    matrices = rd.as_items(mixing * np.exp(logs)[:, None] @ mixing.T, subject=np.arange(400) % 2)
    matrices = matrices.assign_coords(kind=("channel", ["mag"] * 3 + ["grad"] * 6))
    model = rd.meeg.regressor("spoc", domain="subject").fit(matrices, logs[:, 0])
    ratios = rd.meeg.patterns(model).values[0, 0] / mixing[:, 0]
    assert_allclose(ratios, ratios[0], rtol=0.02)


def riemdask(*arguments):
    result = CliRunner().invoke(app, ["meeg", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_from_files_to_predictions(data, tmp_path):
    folder, store, model = data / "motor_imagery", tmp_path / "cohort.zarr", tmp_path / "model"
    cut = "--events", "T1,T2", "--start", 0.5, "--stop", 2.5, "--bands", "8-30"
    assert "Added 6" in riemdask("features", folder / "S0[01]*", "-o", store, *cut)
    riemdask("train", store, "-o", model, "--method", "csp", "--patterns", tmp_path / "csp.png")
    riemdask("predict", folder / "S042*", "--model", model, "-o", tmp_path / "new.csv")
    table = pd.read_csv(tmp_path / "new.csv")
    assert len(table) == 45 and (table.prediction == table.label).mean() > 0.6
    with pytest.raises(rd.InputError, match="also have S001, S015"):
        riemdask("predict", store, "--model", model, "-o", tmp_path / "old.csv")
    for flag in "--same-domains", "--new-domains":
        riemdask("predict", store, "--model", model, "-o", tmp_path / f"{flag}.csv", flag)
    tables = [pd.read_csv(path) for path in tmp_path.glob("--*.csv")]
    pd.testing.assert_frame_equal(*tables, atol=1e-6)

    assert "Added 3" in riemdask("features", folder, "-o", store, *cut)
    outputs = [f"--output={tmp_path / f'scores.{kind}'}" for kind in ("csv", "png", "html")]
    assert "not aligned" in riemdask("evaluate", store, *outputs)
    assert "135 items, in 3 held-out groups" in (tmp_path / "scores.html").read_text()
    assert pd.read_csv(tmp_path / "scores.csv").iloc[-3].tolist()[:4] == [
        "(all)",
        "aligned",
        135,
        124,
    ]
    assert (tmp_path / "scores.png").exists() and (tmp_path / "csp.png").exists()


def test_a_year_between_visits_does_not_align_age_away():
    cohort = rd.simulate_cohort(30, 4)
    visits = cohort[np.repeat(range(30), 2)]
    visits = visits.assign_coords(age=visits.age + np.tile([0, 1], 30))
    assert choose_model(visits, "age", None, "tangent", None)["align"].domain == "site"


def test_recordings_without_a_site_are_one_new_site():
    table = pd.DataFrame({"subject": range(8), "age": range(20, 28), "site": ["x", "y"] * 4})
    study = rd.meeg.open_recordings({n: raw(n) for n in range(8)}, table=table)
    decoder = rd.meeg.Decoder(rd.meeg.regressor(domain="site"), "age")
    decoder.fit(rd.FilterBank((8, 30)).transform(study))
    new = {n: raw(10 + n) for n in range(8)}
    with pytest.warns(UserWarning, match="state no site"):
        found = decoder.predict(rd.meeg.open_recordings(new))
    expected = decoder.predict(rd.meeg.open_recordings(new, table=table.assign(site="z")))
    assert_allclose(found, expected)


def test_several_coordinates_are_left_out_together():
    cohort = rd.simulate_cohort(24, 3, n_bands=1).assign_coords(visit=("item", [1.0, 2.0] * 12))
    evaluation = rd.meeg.evaluate(rd.meeg.regressor(), cohort, "age", ("site", "visit"))
    assert list(evaluation.predictions["group"][:2]) == ["site0/1.0", "site1/2.0"]
    assert "site2/2.0" in rd.format_report(evaluation)
    unknown = cohort.assign_coords(visit=cohort.visit.where(cohort.age < 70))
    with pytest.raises(rd.InputError, match="Some items have no visit"):
        rd.meeg.evaluate(rd.meeg.regressor(), unknown, "age", "visit")
    with pytest.raises(rd.InputError, match="no report of a DataArray"):
        rd.format_report(cohort)


def test_a_new_recording_without_a_name_is_not_a_training_subject():
    notes = [(n, 0, "ab"[n % 2]) for n in range(1, 18)]
    *known, new = (raw(seed, notes=notes) for seed in range(3))
    trials = rd.meeg.open_recordings(known).trials(["a", "b"], 0, 1)
    decoder = rd.meeg.Decoder(rd.meeg.classifier(), "label")
    decoder.fit(rd.FilterBank((8, 30)).transform(trials))
    unnamed, named = (decoder.predict_proba(rd.meeg.open_recordings(s)) for s in (new, {"c": new}))
    assert_allclose(unnamed, named)
    assert rd.meeg.open_recordings(known[0]).subject[0] == trials.subject[0]


def test_a_table_with_no_subject_says_so():
    with pytest.raises(rd.InputError, match="empty column 'subject'"):
        rd.meeg.open_recordings(raw(), table=pd.DataFrame({"subject": [""], "age": [30]}))


def test_a_decoder_makes_no_map():
    study = rd.meeg.open_recordings({n: raw(n) for n in range(2)}).windows(2)
    matrices = rd.FilterBank((8, 30)).transform(study)
    decoder = rd.meeg.Decoder(rd.meeg.classifier(), "kind")
    decoder.fit(matrices, np.arange(len(matrices)) % 2)
    with pytest.raises(rd.InputError, match="meeg predict"):
        rd.predict_map(decoder, rd.simulate_crops((8, 8)).cube)
