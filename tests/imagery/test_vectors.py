import zipfile

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

import riemdask as rd
from riemdask.learn.validation import held_out_predictions
from tests.imagery.fields import fields


@pytest.fixture
def polygons(region):
    return fields(region.cube, (30, 35, 30, 34), (0, 2, 0, 3), crop=["blé", "<b>"])


def assert_same_samples(cube, source, polygons, **options):
    found = rd.extract_samples(cube, source, label="crop", **options).drop_vars("group")
    expected = rd.extract_samples(cube, polygons).drop_vars("group")
    xr.testing.assert_equal(found.sortby(["y", "x"]), expected.sortby(["y", "x"]))


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "fgb", "kml", "parquet", "csv"])
def test_every_format_in_another_crs_gives_the_same_samples(region, polygons, tmp_path, suffix):
    path, moved = tmp_path / f"fields.{suffix}", polygons.to_crs(4326)
    moved.geometry = moved.force_3d(120)
    if suffix in ("parquet", "csv"):
        getattr(moved, f"to_{suffix}")(path)
    else:
        moved.to_file(path, driver="LIBKML" if suffix == "kml" else None)
    assert_same_samples(region.cube, path, polygons)


def test_a_zipped_folder_with_a_shapefile(region, polygons, tmp_path):
    polygons.to_file(tmp_path / "fields.shp", encoding="cp1252")
    (tmp_path / "fields.cpg").unlink()
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.writestr("__MACOSX/survey/._fields.shp", "")
        for part in tmp_path.glob("fields.*"):
            archive.write(part, f"survey/{part.name}")
    assert_same_samples(region.cube, tmp_path / "download.zip", polygons)


def test_the_folders_of_a_kml_file_are_read_together(region, polygons, tmp_path):
    path = tmp_path / "fields.kml"
    for n in range(2):
        polygons[n : n + 1].to_file(path, driver="LIBKML", layer=f"day{n}", append=bool(n))
    assert_same_samples(region.cube, path, polygons)


def test_the_layer_with_the_column_is_read_unless_two_have_it(region, polygons, tmp_path):
    path = tmp_path / "survey.gpkg"
    polygons[["geometry"]].to_file(path, layer="outline")
    polygons.to_file(path, layer="train")
    assert_same_samples(region.cube, path, polygons)
    polygons[:1].to_file(path, layer="test")
    assert_same_samples(region.cube, path, polygons[:1], layer="test")
    with pytest.raises(rd.InputError, match=r"outline, train, test.*layer="):
        rd.extract_samples(region.cube, path, label="crop")


def test_a_polygon_whose_parts_overlap_is_repaired(region):
    parts = fields(region.cube, (0, 4, 0, 4), (2, 6, 2, 6))
    invalid = parts[:1].assign(crop="a").set_geometry([shapely.MultiPolygon(list(parts.geometry))])
    assert not invalid.is_valid.any()
    assert len(rd.extract_samples(region.cube, invalid)) == 28
    assert rd.parcel_means(region.cube, invalid).pixels == 28


def test_points_in_parquet_and_points_that_are_not_in_degrees(region, polygons, tmp_path):
    points = fields(region.cube, (5, 6, 80, 81), (60, 61, 3, 4), crop=[2, 1])
    for crs in 4326, 2154:
        table = points.centroid.to_crs(crs).get_coordinates().assign(crop=points.crop)
        table.to_parquet(tmp_path / f"{crs}.parquet")
    assert_same_samples(region.cube, tmp_path / "4326.parquet", points)
    with pytest.raises(rd.InputError, match=r"row 1, column 'x'.*not in degrees"):
        rd.extract_samples(region.cube, tmp_path / "2154.parquet", label="crop")


@pytest.mark.parametrize("name", ["a.gpkg", "a.zip", "a.parquet", "a.csv", "a.geojson"])
def test_a_damaged_file_is_named(region, tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(rd.InputError, match=name):
        rd.extract_samples(region.cube, tmp_path / name, label="crop")


class Spy(rd.NearestCentroid):
    """Answers whether it was trained on a pixel of the same polygon."""

    def fit(self, X, y):
        self.seen_ = X.polygon.values
        return self

    def predict(self, X):
        return np.isin(X.polygon, self.seen_)


@pytest.mark.parametrize("side", [6, 20], ids=["many", "few"])
def test_no_polygon_is_on_both_sides_of_a_validation_split(region, side):
    corners = [(top, left) for top in range(0, 60, side) for left in range(0, 60, side)]
    boxes = [(top, top + side, left, left + side) for top, left in corners]
    polygons = fields(region.cube, *boxes, crop=np.arange(len(boxes)) % 2)
    samples = rd.extract_samples(region.cube, polygons)
    centres = pd.Series(shapely.points(samples.x, samples.y))
    owners = polygons.sindex.query(centres, "within")[1]
    assert not held_out_predictions(Spy(), samples.assign_coords(polygon=("item", owners))).any()
