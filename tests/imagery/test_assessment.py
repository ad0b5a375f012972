import json
import re
from html.parser import HTMLParser

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from odc.geo.geobox import GeoBox
from pyproj import Geod
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app
from riemdask.imagery.grid import grid_coords, grid_of
from tests.helpers import TRANSFORM, write_raster
from tests.imagery.fields import fields

HALVES = np.arange(400).reshape(20, 20) // 200


def map_of(codes, classes, transform=TRANSFORM, crs="EPSG:32633"):
    attrs = {"classes": classes, "nodata": 255}
    layers = {
        "label": (("y", "x"), codes.astype(np.uint8), attrs),
        "confidence": (("y", "x"), np.where(codes == 255, np.nan, 0.75).astype(np.float32)),
        "status": (("y", "x"), (codes == 255).astype(np.uint8)),
    }
    return xr.Dataset(layers, grid_coords(GeoBox(codes.shape, transform, crs)))


def points(result, pixels, crops):
    rows, columns = np.unravel_index(pixels, result.label.shape)
    places = geopandas.points_from_xy(result.x[columns], result.y[rows], crs=result.rio.crs)
    return geopandas.GeoDataFrame({"crop": crops}, geometry=places)


def test_the_worked_example_of_olofsson_et_al(tmp_path):
    names = np.array(["deforestation", "gain", "forest", "non-forest"])
    sizes = np.array([200_000, 150_000, 3_200_000, 6_450_000])
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    codes = np.arange(4, dtype=np.uint8).repeat(sizes).reshape(4000, 2500)
    result = map_of(codes, names.tolist(), TRANSFORM @ Affine.scale(3))
    rd.write_map(result, tmp_path / "map.tif")
    strata = zip(sizes.cumsum() - sizes, counts.sum(axis=1), strict=True)
    pixels = np.concatenate([start + 997 * np.arange(count) for start, count in strata])
    reference = points(result, pixels, np.tile(names, 4).repeat(counts.ravel())).to_crs(4326)

    found = rd.assess(tmp_path / "map.tif", reference)
    table = found.classes
    assert_array_equal(found.confusion, counts)
    assert_allclose(table.mapped_area, 0.09 * sizes)
    assert table.area.round().tolist() == [21_158, 11_686, 285_770, 581_386]
    assert (1.96 * table.area_se).round().tolist() == [6158, 3756, 15_510, 16_282]
    assert table.users.round(2).tolist() == [0.88, 0.73, 0.93, 0.96]
    assert (table.users - table.users_low).round(2).tolist() == [0.07, 0.10, 0.04, 0.02]
    assert table.producers.round(2).tolist() == [0.75, 0.85, 0.93, 0.96]
    assert np.round([found.overall.value, 1.96 * found.overall[1]], 2).tolist() == [0.95, 0.02]
    assert not found.notes


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_a_written_map_opens_and_assesses_as_the_lazy_one(region, model, tmp_path, name):
    result = rd.predict_map(model, region.cube.roll(y=1).where(region.cube.x > region.cube.x[3]))
    rd.write_map(result, tmp_path / name)
    stored = rd.open_map(tmp_path / name)
    assert grid_of(stored.label) == grid_of(result.label)
    assert (stored.label.classes, stored.label.nodata) == (result.label.classes, 255)
    assert_array_equal(stored.label, result.label)
    assert_allclose(stored.confidence, result.confidence, atol=0.00501)
    expected, found = (rd.assess(source, region.truth) for source in (result, tmp_path / name))
    pd.testing.assert_frame_equal(found.classes, expected.classes)
    assert_array_equal(found.quick_look, expected.quick_look)
    ours, truth = (
        np.take(m.classes, m.values[result.status == 0]) for m in (result.label, region.truth)
    )
    right = ours == truth
    assert found.overall.value == pytest.approx(right.mean())
    assert "blocks of the label raster" in found.notes[0]


@pytest.mark.parametrize(
    ("transform", "crs"),
    [(Affine(1, 0, 170, 0, -1, 70), 4326), (Affine(5e4, 0, 0, 0, -5e4, 9e6), 3857)],
)
def test_areas_are_those_on_the_ground(transform, crs):
    result = map_of(HALVES, ["a", "b"], transform, f"EPSG:{crs}").chunk(7)
    halves = fields(result.label, (0, 10, 0, 20), (10, 20, 0, 20), crop=["a", "b"])
    outlines = halves.segmentize(transform.a / 10).to_crs(4326)
    expected = [abs(Geod(ellps="WGS84").geometry_area_perimeter(o)[0]) / 1e4 for o in outlines]
    assert_allclose(rd.assess(result, halves).classes.mapped_area, expected, rtol=1e-4)


def test_polygons_are_as_many_samples_as_points():
    result = map_of(HALVES, ["a", "b"])
    crops = list("aaaaaaabbb" + "bbbbbbbbaa")
    strips = fields(result.label, *[(n, n + 1, 0, 20) for n in range(20)], crop=crops)
    by_polygon = rd.assess(result, strips)
    assert by_polygon.confusion.to_numpy().tolist() == [[140, 60], [40, 160]]
    assert_allclose(
        by_polygon.overall, rd.assess(result, points(result, range(0, 400, 20), crops)).overall
    )
    assert "20 polygons" in by_polygon.notes[0]


def test_what_the_map_or_the_reference_lacks_is_left_out_and_told():
    codes = np.array([0, 1, 2, 255]).repeat(100).reshape(20, 20)
    result = map_of(codes, ["a", "b", "unsampled", "unused"])
    reference = points(result, [0, 1, 2, 3, 100, 300], ["a", "a", "a", "new", "b", "a"])
    found = rd.assess(result, reference)
    assert found.overall.value == pytest.approx(0.875)
    assert list(found.classes.index) == ["a", "b", "unsampled", "unused", "new"]
    assert_allclose(found.classes.area, [0.75, 1, np.nan, 0, 0.25])
    assert_allclose(found.classes.producers, [1, 1, np.nan, np.nan, 0])
    told = "25.0% of the map.*1 reference.*no class 'new'.*'unsampled'.*33.3%.*Fewer.*'a', 'b'"
    assert re.search(told, " ".join(found.notes))
    assert rd.assess(result, reference, ignore=["NEW"]).overall.value == 1


@pytest.mark.parametrize(
    ("classes", "crops"),
    [
        ([3, 11], ["03", "11.0"]),
        (["3", "11"], [3.0, 11.0]),
        (["Soy_Corn", "é"], ["soy corn ", "É"]),
    ],
)
def test_classes_are_matched_in_any_spelling(classes, crops):
    result = map_of(HALVES, classes)
    found = rd.assess(result, points(result, [0, 399], crops))
    assert (list(found.classes.index), found.overall.value) == (classes, 1)


def test_a_raster_of_class_numbers_from_another_program(tmp_path):
    path = write_raster(tmp_path / "other.tif", np.int16([[-1, 40, 40], [7, 7, 7]]), nodata=-1)
    found = rd.assess(path, points(rd.open_map(path), [1, 2, 3], [40, 7, 7]))
    assert found.confusion.to_dict("index") == {7: {7: 1, 40: 0}, 40: {7: 1, 40: 1}}
    assert_allclose(found.classes.area, [0.04, 0.01])


def test_a_reference_that_cannot_be_compared_is_refused():
    result = map_of(np.where(HALVES, 255, 0), ["a", "b"])
    for reference, options, message in [
        (points(result, [0], [1]), {}, r"\(1\).*\('a', 'b'\).*none in common"),
        (points(result, [399], ["a"]), {}, "no label at any reference pixel"),
        (fields(result.label, (50, 60, 0, 9), crop=["a"]), {}, "No label lies inside"),
        (points(result, [0], ["a"]), {"level": 95}, "between 0 and 1"),
    ]:
        with pytest.raises(rd.InputError, match=message):
            rd.assess(result, reference, **options)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_command_writes_names_as_text_in_every_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = map_of(HALVES, ["<b>", "=1+1"])
    rd.write_map(result, "map.tif")
    with rasterio.open("map.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as raster:
        raster.update_tags(provenance=json.dumps({"model": "<script>"}))
    names = ["<b>", "=1+1", "$x$", "[red]{{7}}"]
    points(result, [0, 399, 1, 2], names).to_file("test.gpkg")
    command = "assess map.tif --labels test.gpkg --label crop -o report.html -o report.csv"
    printed = CliRunner().invoke(app, command).output
    assert all(name in printed for name in names)
    assert "Overall accuracy: 0.667" in printed

    page = Page(tmp_path / "report.html")
    assert set(names) <= set(page.texts)
    assert not page.tags & {"b", "script", "link"}
    assert '"model": "<script>"' in "".join(page.texts)
    assert [link[:14] for link in page.links] == ["data:image/png"]
    table = pd.read_csv("report.csv", index_col="class")
    assert list(table.index) == ["<b>", "'=1+1", "$x$", "[red]{{7}}"]
    assert table["reference_=1+1"].tolist() == [0, 1, 0, 0]
    assert_allclose(table.area, [2 / 3, 2, 2 / 3, 2 / 3])


def test_no_report_is_written_if_one_cannot_be(tmp_path):
    result = map_of(HALVES, ["a", "b"])
    found = rd.assess(result, points(result, [0], ["a"]))
    with pytest.raises(rd.InputError, match=r"\.html or \.csv"):
        rd.write_report(found, tmp_path / "report.html", tmp_path / "report.pdf")
    assert not list(tmp_path.iterdir())
