import json
import os
import zipfile

import numpy as np
import pyriemann.estimation
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import riemdask as rd
from riemdask.storage.atomic import staged
from riemdask.storage.locations import redacted
from tests.helpers import labelled_signals


@pytest.fixture
def saved(model, tmp_path):
    rd.save_model(model, tmp_path / "crops.model")
    return tmp_path / "crops.model"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["model.json"])
    members["model.json"] = json.dumps(description | change)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_holds_bands_classes_and_statistics_and_no_pickle(saved, model, samples):
    loaded = rd.load_model(saved)
    assert loaded[0].channels_ == list(samples.band.values)
    assert loaded[0].season_ == model[0].season_
    assert_array_equal(loaded.predict(samples), model.predict(samples))
    assert {name.split(".")[-1] for name in zipfile.ZipFile(saved).namelist()} == {"npy", "json"}


def test_steps_of_other_libraries(tmp_path):
    items, labels = labelled_signals()
    steps = pyriemann.estimation.Covariances(), rd.TangentSpace(), StandardScaler()
    model = make_pipeline(*steps, RandomForestClassifier(5)).fit(items, labels)
    rd.save_model(model, tmp_path / "m")
    assert_array_equal(rd.load_model(tmp_path / "m").predict(items), model.predict(items))


def test_a_file_that_would_run_code_is_refused(tmp_path):
    model = make_pipeline(FunctionTransformer(os.getcwd), StandardScaler().fit(np.eye(2)))
    rd.save_model(model, tmp_path / "m")
    with pytest.raises(rd.InputError, match="getcwd, which could run code"):
        rd.load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "Upgrade riemdask"),
        ({"model": {"class": "os.system", "state": {}}}, "which this riemdask lacks"),
        ({"model": {"pickle": "0.npy"}}, "damaged"),
        ({"model": 3}, "damaged"),
    ],
)
def test_other_descriptions_are_refused(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(rd.InputError, match=message):
        rd.load_model(saved)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-100], lambda b: b"", lambda b: b[:5000] + b"??" + b[5002:]]
)
def test_damage_is_found(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(rd.InputError, match=r"crops\.model is damaged"):
        rd.load_model(saved)


def test_nothing_is_replaced_unasked_or_by_half(saved, model):
    before = saved.read_bytes()
    with pytest.raises(FileExistsError, match="overwrite"):
        rd.save_model(model, saved)
    with pytest.raises(rd.InputError, match="is a folder"):
        rd.save_model(model, saved.parent, overwrite=True)
    with pytest.raises(KeyboardInterrupt), staged(saved, overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_store_is_put_back_if_its_replacement_cannot_be_moved_in(tmp_path, monkeypatch):
    (store := tmp_path / "map.zarr").mkdir()
    (store / "zarr.json").write_text("old")
    monkeypatch.setattr(type(store), "replace", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError), staged(store, overwrite=True) as draft:
        draft.mkdir()
    assert (store / "zarr.json").read_text() == "old"


def test_messages_hide_credentials():
    assert redacted("no https://me:pw@host/a.tif?sig=1 here") == "no https://host/a.tif here"
