import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import riemdask as rd
from tests.helpers import write_raster
from tests.imagery.fields import fields


def assert_cut_from(cube, samples):
    expected = cube.compute().sel(x=samples.x, y=samples.y, method="nearest")
    assert_array_equal(samples, expected.transpose(*samples.dims))


def test_slovenia_polygons_and_raster_label_the_same_pixels(slovenia, data):
    by_raster = rd.extract_samples(slovenia, data / "slovenia" / "LULC.tif")
    with pytest.warns(rd.BadItemsWarning, match="cover no pixel"):
        by_polygon = rd.extract_samples(
            slovenia, data / "slovenia" / "LULC.gpkg", label="LULC_ID", ignore=[0]
        )
    assert_array_equal(by_polygon.sortby([-by_polygon.y, "x"]).label, by_raster.label)
    assert_cut_from(slovenia, by_polygon)


@pytest.mark.parametrize("crs", ["EPSG:2154", "EPSG:4326"])
def test_polygons_across_tiles_in_any_crs(region, tmp_path, crs):
    polygons = fields(
        region.cube, (30, 35, 30, 34), (0, 2, 0, 3), (9, 12, 9, 12), crop=["a", "b", None]
    )
    polygons.to_crs(crs).to_file(tmp_path / "fields.gpkg")
    samples = rd.extract_samples(region.cube, tmp_path / "fields.gpkg", label="CROP")
    assert samples.label.values.tolist() == ["a"] * 20 + ["b"] * 6
    assert samples.group.values.tolist() == [0] * 20 + [1] * 6
    assert_cut_from(region.cube, samples)


def test_pixels_that_two_classes_claim_are_left_out(region):
    polygons = fields(region.cube, (0, 1, 0, 6), (0, 1, 4, 9), (0, 1, 0, 5), crop=["a", "b", "a"])
    assert "".join(rd.extract_samples(region.cube, polygons).sortby("x").label.values) == "aaaabbb"


def test_points_from_a_table(region, tmp_path):
    points = fields(region.cube, (5, 6, 80, 81), (60, 61, 3, 4), crop=[2, 1]).centroid.to_crs(4326)
    pd.DataFrame({"Lon": points.x, "Lat": points.y, "crop": [2, 1]}).to_csv(
        tmp_path / "p.csv", sep=";"
    )
    samples = rd.extract_samples(region.cube, tmp_path / "p.csv", label="crop")
    assert_array_equal(samples.T, region.cube.values[:, :, [5, 60], [80, 3]])
    assert samples.label.values.tolist() == [2, 1]


def test_a_smaller_and_coarser_label_raster(region, tmp_path):
    grid = region.cube.odc.geobox[10:14, 20:24].zoom_out(2)
    path = write_raster(
        tmp_path / "l.tif", np.uint8([[0, 7], [7, 9]]), None, grid.transform, "EPSG:2154"
    )
    samples = rd.extract_samples(region.cube, path)
    assert dict(zip(*np.unique(samples.label, return_counts=True), strict=True)) == {
        0: 4,
        7: 8,
        9: 4,
    }


def test_only_tiles_with_labels_are_read(region):
    read = []
    counted = region.cube.data.map_blocks(
        lambda tile: read.append(1) or tile, meta=region.cube.data._meta
    )
    rd.extract_samples(
        region.cube.copy(data=counted), fields(region.cube, (1, 3, 1, 3), crop=["a"])
    )
    assert len(read) == 1


def test_samples_do_not_depend_on_tiles_and_are_lazy_past_the_budget(region, samples):
    with dask.config.set({"riemdask.memory": "1kB"}):
        lazy = rd.extract_samples(region.cube.chunk(x=17, time=5), region.truth, max_per_class=60)
    assert lazy.chunks
    xr.testing.assert_equal(lazy, samples)


def test_labels_that_cannot_be_used_are_named(region):
    outside = fields(region.cube, (500, 510, 0, 9), crop=["a"])
    for labels, label, message in [
        (outside, "crop", "No label lies inside"),
        (outside, "class", "no column 'class'.*crop"),
        (outside.set_crs(None, allow_override=True), "crop", "no CRS"),
        ("absent.gpkg", "crop", r"absent\.gpkg"),
    ]:
        with pytest.raises(rd.InputError, match=message):
            rd.extract_samples(region.cube, labels, label=label)


@pytest.mark.parametrize("ignore", [0, "0", [0], np.array([0, 9])])
def test_the_class_zero_of_a_raster_can_be_ignored(region, ignore):
    labels = (region.truth.compute() % 3).drop_attrs(deep=False)
    samples = rd.extract_samples(region.cube, labels, ignore=ignore, max_per_class=5)
    assert set(samples.label.values) == {1, 2}
