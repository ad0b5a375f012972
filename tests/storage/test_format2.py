"""Files that riemdask 0.2.0 wrote, of simulated data. Its models hold every estimator."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import riemdask as rd
from tests.meeg.simulated import NAMES, raw

FOLDER = Path(__file__).with_name("format2")
MODELS = sorted(path.stem for path in FOLDER.glob("*.model"))


def results(name, model):
    """What a model makes of the input that its name starts with."""
    kind, _, step = name.partition("-")
    with np.load(FOLDER / "inputs.npz") as stored:
        inputs = dict(stored)
    match kind, step:
        case "cube", _:
            mapped = rd.predict_map(model, rd.open_cube(FOLDER.with_name("format1") / "cube.zarr"))
            return mapped.label + mapped.confidence
        case "cohort", _:
            return model.predict(rd.meeg.open_cohort(FOLDER / "cohort.zarr"))
        case "recordings", _:
            return model.predict(rd.meeg.open_recordings(raw(9, names=NAMES[:4])))
        case "power", _:
            tested = model.test(n_resamples=19, method="bootstrap")
            return np.append(model.predict(inputs["power"], [0] * 4 + [1] * 4), tested.p)
        case "structure", "stability":
            return model.table(0.1)[["probability", "correlation"]]
        case "features", "randomized":
            return model.selected_ * model.bound_
        case "series", _:
            return model.transform(inputs["series"])
    return getattr(model, "predict_proba", model.predict)(inputs[kind])


@pytest.mark.parametrize("name", MODELS)
def test_an_old_model_gives_what_it_gave(name, tmp_path):
    model = rd.load_model(FOLDER / f"{name}.model")
    rd.save_model(model, tmp_path / "again")
    with np.load(FOLDER / "outputs.npz") as outputs:
        for each in model, rd.load_model(tmp_path / "again"):
            assert_allclose(results(name, each), outputs[name], rtol=1e-4, atol=1e-8)
    assert repr(clone(model)) == repr(model)


def test_the_old_models_keep_their_settings():
    kernel = rd.load_model(FOLDER / "cube-default.model")[-1]
    assert (kernel.n_landmarks, kernel.penalty) == (8, 0.3)
    assert rd.load_model(FOLDER / "power-hybrid.model").tolerance == 1e-9
    assert rd.load_model(FOLDER / "series-graphical.model").max_iter == 500
    assert rd.load_model(FOLDER / "structure-stability.model").per_fit == 2


def test_an_old_cohort_opens_and_grows(tmp_path):
    old = rd.meeg.open_cohort(FOLDER / "cohort.zarr")
    with np.load(FOLDER / "outputs.npz") as outputs:
        assert_array_equal(old, outputs["cohort"])
    assert list(old.site[::4]) == ["a", "a", "b", "b"]
    shutil.copytree(FOLDER / "cohort.zarr", path := tmp_path / "cohort.zarr")
    table = pd.DataFrame({"subject": ["sub-9"], "age": [60.0], "site": ["b"]})
    new = rd.meeg.open_recordings({"sub-9": raw(9, names=NAMES[:4])}, table=table)
    assert rd.meeg.write_cohort(new.windows(5), path, rd.FilterBank([(4, 8), (8, 30)])) == 1
    xr.testing.assert_equal(rd.meeg.open_cohort(path)[:16], old)
