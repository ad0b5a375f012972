"""One value may stand for several, and a wrong argument is named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app
from riemdask.cli.options import wrote
from riemdask.jobs.run import run_job
from riemdask.storage.outputs import check_distinct
from tests.meeg.simulated import raw

OLD = Path(__file__).with_name("storage") / "format1"
BRAINS = rd.simulate_connectomes(12, 6, n_times=60)


def evaluate_brains(**options):
    model = rd.connectivity.StructureToFunction(ratio=0.5)
    return rd.connectivity.evaluate(model, BRAINS.structure, BRAINS.series, folds=2, **options)


def evaluate_ages(model=None, **options):
    cohort = rd.simulate_cohort(8, 3, n_bands=1)
    return rd.meeg.evaluate(model or rd.meeg.regressor(), cohort, "age", **options)


def recordings():
    return rd.meeg.open_recordings(raw(notes=[(2, 0, "go")]))


def test_one_value_stands_for_a_list():
    model = rd.connectivity.StructureToFunction(exclude=0).fit(BRAINS.structure, BRAINS.series)
    assert model.mean_.shape == (5, 5)
    cube = rd.open_cube(OLD / "cube.zarr", clear=4, tile=np.int64(4))
    assert cube.data.chunksize[2:] == (4, 4)
    table = pd.DataFrame(
        {"id": 1, "date": ["2020-01-01", "2020-02-01"], "label": "a", "B4": [1, 2]}
    )
    assert rd.read_samples(table, bands="B4").shape == (1, 1, 2)


def test_folds_may_go_unseeded():
    assert len(evaluate_brains(random_state=None).folds) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rd.as_items(np.ones((3, 2, 2)), subject=[1, 2]), "one value per item"),
        (lambda: rd.as_items(np.ones((3, 2, 2)), dates=["x", "y"]), "one date per sample"),
        (lambda: recordings().windows(0.001), "holds no sample"),
        (lambda: recordings().windows(2, stop=np.inf), "stop must be"),
        (lambda: recordings().trials("go", 0, np.nan), "in seconds"),
        (lambda: rd.hpca.log_power(recordings(), regions=["C3"]), "region by name"),
        (lambda: rd.hpca.log_power(recordings(), regions={"c": "C3"}, band=8), "low, high"),
        (lambda: rd.meeg.write_cohort(recordings(), "c.zarr", rd.Covariance()), "FilterBank"),
        (lambda: evaluate_ages(folds=2.5), "2 to 8 folds"),
        (lambda: evaluate_ages(leave_out=None), "Name a coordinate"),
        (lambda: evaluate_ages(rd.Align()), "End the model"),
        (lambda: evaluate_brains(groups=[np.nan, 1, 2] * 4), "one group for each"),
        (lambda: rd.plot_evaluation(evaluate_brains()), "plot_connectivity_scores"),
        (lambda: rd.write_cube(rd.open_cube(OLD / "cube.zarr"), "cube.tif"), "End its name in"),
        (lambda: rd.plot_map(rd.open_map(OLD / "centroid.tif")[["label"]]), "or confidence"),
    ],
)
def test_a_wrong_argument_is_named(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rd.InputError, match=message):
        call()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "name"),
    [(f"assess {OLD / 'centroid.tif'} --labels", "in.csv"), ("cluster", "in.tif")],
)
def test_overwrite_replaces_no_input(command, name, tmp_path):
    (path := tmp_path / name).write_bytes(content := (OLD / "centroid.tif").read_bytes())
    words = [*command.split(), str(path), "-o", str(path), "--overwrite"]
    with pytest.raises(rd.InputError, match="is an input"):
        CliRunner().invoke(app, words, catch_exceptions=False)
    assert path.read_bytes() == content


def test_commands_print_no_credentials():
    assert wrote("s3://key:secret@bucket/a.csv?token=1") == "Wrote s3://bucket/a.csv"


def test_an_input_is_known_under_the_home_folders_short_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "map.tif").write_bytes((OLD / "centroid.tif").read_bytes())
    assert rd.open_map("~/map.tif").label.shape == (8, 40)
    with pytest.raises(rd.InputError, match="is an input"):
        check_distinct(["~/map.tif"], [tmp_path / "map.tif"])


def test_a_damaged_record_of_a_job_is_named(tmp_path):
    job = tmp_path / "job.toml"
    job.write_text(f"[source]\npaths = '{OLD / 'cube.zarr'}'\n[ingest]\noutput = 'copy.zarr'")
    (tmp_path / ".job.toml.done").touch()
    with pytest.raises(rd.InputError, match="done is damaged"):
        run_job(job, print, dry=True, overwrite=False)
