"""Files that riemdask 0.1.0 wrote, of `simulate_crops((8, 40), n_dates=12, n_bands=2)`."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import riemdask as rd

FOLDER = Path(__file__).with_name("format1")


@pytest.mark.parametrize(("name", "error"), [("default.zarr", 1e-6), ("centroid.tif", 0.0051)])
def test_an_old_model_maps_an_old_cube_as_it_did(name, error, tmp_path):
    model, stored = rd.load_model((FOLDER / name).with_suffix(".model")), rd.open_map(FOLDER / name)
    rd.save_model(model, tmp_path / "again")
    result = rd.predict_map(rd.load_model(tmp_path / "again"), rd.open_cube(FOLDER / "cube.zarr"))
    assert result.label.classes == stored.label.classes
    assert_array_equal(result.label, stored.label)
    assert_allclose(result.confidence, stored.confidence, atol=error)
    assert repr(clone(model)) == repr(model)
