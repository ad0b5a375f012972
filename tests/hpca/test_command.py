import contextlib
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app
from riemdask.datasets.spectra import DESIGNS
from tests.hpca.recordings import write_cohort

ODD = "=1+1 <b>$\\x$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_cohort(folder := tmp_path_factory.mktemp("cohort"), [ODD] * 5 + ["control"] * 6)
    return folder


def run(folder, output, *options, table="groups.csv"):
    arguments = ["hpca", folder, "--table", folder / table, "--group", "diagnosis", *options]
    with contextlib.chdir(output):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_from_recordings_to_a_report(folder, tmp_path):
    outputs = "-o", "report.html", "-o", "tests.csv", "--save-model", "m", "--scores", "scores.csv"
    regions = "--region", "front=F3,Fz,F4", "--region", "back = p3, Pz, O1"
    options = "--band", 2, 12, "--resamples", 199, "--condition-name", "task=sums"
    printed = run(folder, tmp_path, *outputs, *regions, *options, "--max-components", 2)
    assert "Between conditions (all): 1 of 2 regions differ at 0.05: back" in printed
    assert "Usable segments per subject in condition sums: 10 of the first 10" in printed

    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 10 and "&lt;b&gt;" in page and "<b>" not in page
    model, tests = rd.load_model(tmp_path / "m"), pd.read_csv(tmp_path / "tests.csv")
    assert_allclose(tests.query("effect == 'group'").p, model.test(n_resamples=199).p)
    assert set(tests.query("effect == 'condition'").groups) == {"all", f"'{ODD}", "control"}
    scores = pd.read_csv(tmp_path / "scores.csv").query("level == 'between'")
    assert_allclose(scores.score, model.scores_.values[np.isfinite(model.scores_.values)])
    with pytest.raises(FileExistsError, match="--overwrite"):
        run(folder, tmp_path, *outputs)


def test_small_groups_are_fitted_but_not_tested(folder, tmp_path):
    pd.DataFrame({"id": range(11), "diagnosis": [0] * 3 + [1] * 8}).to_csv(folder / "few.csv")
    with pytest.warns(rd.BadItemsWarning, match="Group 0 has 3 subjects"):
        options = "-o", "t.csv", "--average", "--select", "task=rest"
        printed = run(folder, tmp_path, *options, table="few.csv")
    assert "Between groups (0, 1): no p-value" in printed
    assert pd.read_csv(tmp_path / "t.csv").p.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "report.pdf"], "End it in .html or .csv"),
        (["--region", "front="], "Region front has no electrode"),
        (["--region", "Fz"], "Write --region like"),
        (["--condition-name", "sleep=N2"], "no condition sleep to name; there are: rest, task"),
        (["--select", "subject=sub-00", "--select", "subject=sub-07"], "has one subject"),
        (["--window", 5], "segment has 2 points"),
        (["--scores", "r.html"], "an input or another output"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(folder, tmp_path, options, message):
    with pytest.raises(rd.InputError, match=message):
        run(folder, tmp_path, "-o", "r.html", *options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("design", DESIGNS[:3])
def test_figures_show_the_models_values(design):
    truth = rd.simulate_hpca(design, 5, n_points=10, sparse=True).isel(region=[1, 2, 4])
    model = rd.hpca.HybridPCA().fit(truth.power)
    shifts = rd.plot_hpca_shifts(model, [3]).axes[0]
    drawn = shifts.collections[0].get_array() if design == "3d" else shifts.lines[1].get_ydata()
    assert_allclose(drawn, model.shifts_.sel(region=3).values.reshape(-1, *drawn.shape)[0])
    curve = rd.plot_hpca_shifts(model, [3], average=True).axes[0].lines[1].get_ydata()
    assert_allclose(curve, drawn.reshape(10, -1).mean(axis=1))
    components = rd.plot_hpca_components(model, 1, truth)
    first = model.components_["frequency"].values.reshape(-1, 10)[0]
    assert_allclose(components.axes[1].lines[1].get_ydata(), first)
    for figure in rd.plot_hpca_mean(model, truth), rd.plot_hpca_fit(model, truth.power, 7, 5):
        figure.savefig(io.BytesIO(), dpi=20)
    with pytest.raises(rd.InputError, match="does not know its regions' electrodes"):
        rd.plot_hpca_scalp(model)
