import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.alignment import accuracy, shifted, trained
from tests.helpers import write_raster


@pytest.fixture(scope="module")
def target():
    return rd.simulate_crops((160, 160), n_dates=16, n_bands=4, seed=1)


@pytest.fixture(scope="module")
def aligning():
    return trained(rd.Align(), n_dates=16, n_bands=4)


def test_a_shifted_region_is_mapped_well_only_with_alignment(aligning, target):
    cube = shifted(target.cube).compute()
    assert accuracy(rd.predict_map(trained(n_dates=16, n_bands=4), cube), target) < 0.6
    result = rd.predict_map(aligning, cube).compute()
    assert accuracy(result, target) > 0.85
    assert_array_equal(rd.predict_map(aligning, cube.chunk(y=23, x=70)).label, result.label)


def test_each_zone_is_aligned_on_all_its_pixels(aligning, region, tmp_path):
    zones = np.where(np.arange(90) < 45, 7, 3).astype(np.uint8) * np.ones((70, 1), np.uint8)
    zones[0, 0], zones[0, 1] = 0, 9
    grid = region.cube.odc.geobox
    path = write_raster(tmp_path / "zones.tif", zones, None, grid.transform, "EPSG:2154", nodata=0)
    result = rd.predict_map(aligning, region.cube, zones=path).compute()
    assert result.status[0, :3].values.tolist() == [rd.Status.NO_DOMAIN] * 2 + [0]
    assert_array_equal(result.label[:, 45:], rd.predict_map(aligning, region.cube[..., 45:]).label)
    as_array = xr.DataArray(zones, dims=("y", "x"), attrs={"nodata": 0})
    assert_array_equal(rd.predict_map(aligning, region.cube, zones=as_array).label, result.label)


def test_a_map_aligns_as_a_direct_call_does_on_a_cluster(region, samples, client):
    model = make_pipeline(rd.Covariance("oas"), rd.Align("rescale"), rd.NearestCentroid())
    model.fit(samples, samples.label)
    labels = model.classes_[rd.predict_map(model, region.cube).label]
    assert_array_equal(labels, model.predict(region.cube.compute()))


def test_zones_need_alignment(model, region):
    with pytest.raises(rd.InputError, match="no Align"):
        rd.predict_map(model, region.cube, zones=region.fields)


def test_a_cube_too_large_to_keep_is_aligned_by_reading_it_again(aligning, target, monkeypatch):
    cube = shifted(target.cube).compute()
    expected = rd.predict_map(aligning, cube).label.values
    monkeypatch.setattr("riemdask.learn.align._MOST_KEPT", 0)
    monkeypatch.setattr("riemdask.engine.scratch.keep", None)
    assert (rd.predict_map(aligning, cube).label.values == expected).mean() > 0.999
