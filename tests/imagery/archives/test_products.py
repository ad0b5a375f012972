import json
import shutil

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal

import riemdask as rd
from riemdask.imagery.source import tiled
from tests.helpers import no_compute
from tests.imagery.archives.products import SIDE, counts, days, landsat, safe, write

RED = counts()


@pytest.fixture
def two_baselines(tmp_path):
    """The older scene is the reprocessed one, so a rule by date would get both wrong."""
    safe(tmp_path, "20190601", "0500", RED + 1000)
    safe(tmp_path, "20220601", "0301", RED)
    return tmp_path


def test_safe_folders_give_reflectances_by_their_baseline(two_baselines):
    with no_compute():
        cube = rd.open_cube(two_baselines)
    assert (days(cube), list(cube.band)) == (["2019-06-01", "2022-06-01"], ["B04", "B8A", "B09"])
    assert_allclose(cube[:, 0], [RED / 1e4] * 2, atol=1e-6)
    assert_allclose(cube.sel(band="B8A"), 0.3, atol=1e-6)
    assert_allclose(cube.sel(band="B09"), 0.2, atol=1e-6)
    record = json.loads(json.dumps(cube.attrs["provenance"], allow_nan=False))
    assert [(x["dates"], x["offset"], x["reason"]) for x in record["scaling"]] == [
        (["2019-06-01"], -0.1, "Sentinel-2 offset applied: baseline 05.00"),
        (["2022-06-01"], 0, "Sentinel-2 offset not applied: baseline 03.01 has none"),
    ]
    assert record["masks"] == [{"layer": "SCL", "kind": "SCL", "clear": [4, 5, 6, 7]}]
    assert len(record["sources"]) == 8


def test_the_offset_is_never_applied_twice(two_baselines, tmp_path_factory):
    store = tmp_path_factory.mktemp("out") / "cube.zarr"
    cube = rd.open_cube(two_baselines, scale=0.0001)
    assert_allclose(cube[:, 0], [RED / 1e4] * 2, atol=1e-6)
    rd.write_cube(cube, store)
    assert rd.open_cube(store).attrs == cube.attrs
    assert_array_equal(rd.open_cube(store), cube)
    part = rd.open_cube(store, start="2022")
    assert_array_equal(part, cube[1:])
    assert part.attrs["provenance"]["earlier"] == [cube.attrs["provenance"]]
    for option in {"scale": 0.0001}, {"offset": -0.1}:
        with pytest.raises(rd.InputError, match="would apply twice"):
            rd.open_cube(store, **option)


def test_a_stated_scale_keeps_the_offset_and_a_stated_offset_replaces_it(two_baselines):
    assert_array_equal(rd.open_cube(two_baselines, scale=1)[:, 0], [RED, RED])
    assert_array_equal(rd.open_cube(two_baselines, scale=1, offset=0)[:, 0], [RED + 1000, RED])


def test_a_product_without_its_metadata_is_not_mixed_in_as_counts(two_baselines):
    next(two_baselines.glob("*N0500*/MTD*")).unlink()
    with pytest.raises(rd.InputError, match=r"20190601T100319_B04_10m\.jp2 states none"):
        rd.open_cube(two_baselines)
    assert_allclose(rd.open_cube(two_baselines, scale=1e-4)[:, 0], [RED / 1e4] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("tags", "shift"),
    [
        ({"PROCESSING_BASELINE": "04.00"}, -1000),
        ({"PROCESSING_BASELINE": "04.00", "BOA_OFFSET_APPLIED": "true"}, 0),
        ({}, 0),
    ],
)
def test_the_tags_of_a_converted_scene_decide_its_offset(tmp_path, tags, shift):
    values = np.array([[[0, 1, 65535]], [[0, 999, 40_000]]], np.uint16)
    path = write(tmp_path / "S2_20230601.tif", values, names=["B04", "B08"], nodata=0)
    with rasterio.open(path, "r+") as raster:
        raster.update_tags(**tags)
    assert_array_equal(rd.open_cube(path)[0], np.where(values, values + float(shift), np.nan))


def test_scl_masks_by_default_and_is_never_scaled_or_blended(tmp_path):
    scl = np.arange(36, dtype=np.uint8).reshape(6, 6) % 12
    fine = scl.repeat(2, 0).repeat(2, 1)
    safe(tmp_path, "20230601", "0509", RED, scl)
    for options, clear in [
        ({}, [4, 5, 6, 7]),
        ({"clear": [4]}, [4]),
        ({"masks": False}, range(12)),
    ]:
        cube = rd.open_cube(tmp_path, **options)
        assert_array_equal(cube[0].notnull(), [np.isin(fine, clear)] * 3)
    codes = rd.open_cube(tmp_path, bands=["red", "SCL"], masks=False, scale=1e-4)
    assert_array_equal(codes[0, 1], fine)


def test_zero_is_nodata_in_untagged_sentinel_files(tmp_path):
    safe(tmp_path, "20230601", "0509", RED * np.tri(SIDE, dtype=np.uint16))
    assert_array_equal(rd.open_cube(tmp_path)[0, 0].notnull(), np.tri(SIDE))


def test_downloads_open_packed_and_count_once_beside_their_folders(tmp_path):
    products = (
        safe(tmp_path / "s", "20230601", "0509", RED),
        landsat(tmp_path / "l", "LC08", "20230601"),
    )
    expected = [rd.open_cube(product).compute() for product in products]
    shutil.make_archive(products[0].with_suffix(""), "zip", tmp_path / "s", products[0].name)
    shutil.make_archive(products[1], "tar", products[1])
    for product, cube in zip(products, expected, strict=True):
        assert len(rd.open_cube(product.parent).provenance["sources"]) == len(cube.band) + 1
        shutil.rmtree(product)
        packed = rd.open_cube(product.parent)
        assert_array_equal(packed, cube)
        assert packed.provenance["scaling"] == cube.provenance["scaling"]


@pytest.mark.parametrize("source", ["", "*", "*/*"])
def test_landsat_takes_its_level_2_scale_and_the_flags_of_qa_pixel(tmp_path, source):
    # Clear land and water; then fill, dilated cloud, cloud, shadow, cirrus and snow.
    qa = np.resize([21824, 21952, 1, 21762, 22280, 23888, 54596, 30048], (4, 4))
    landsat(tmp_path, "LC08", "20210601", qa)
    cube = rd.open_cube(tmp_path / source)
    assert list(cube.band) == [f"SR_B{n}" for n in range(1, 8)]
    expected = np.where(np.isin(qa, [21824, 21952]), 14_000 * 2.75e-5 - 0.2, np.nan)
    assert_allclose(cube[0, 3], expected, atol=1e-6)


def test_landsat_level_1_is_corrected_for_the_height_of_the_sun(tmp_path):
    cube = rd.open_cube(landsat(tmp_path, "LC09", "20220601", level="L1TP"), bands=["B4"])
    assert_allclose(cube, (14_000 * 2e-5 - 0.1) / 0.5, atol=1e-6)


def test_landsat_sensors_are_matched_by_colour_and_not_by_number(tmp_path):
    landsat(tmp_path, "LE07", "20210601")
    landsat(tmp_path, "LC08", "20210609")
    cube = rd.open_cube(tmp_path, scale=1, offset=0)
    assert set(cube.band.values) == {"blue", "green", "red", "nir", "swir1", "swir2"}
    assert_array_equal(cube.sel(band="nir")[:, 0, 0], [14_000, 15_000])
    with pytest.raises(rd.InputError, match=r"B4 is not the same band.*common names"):
        rd.open_cube(tmp_path, bands=["B4"])


@pytest.mark.parametrize(
    ("name", "nodata", "clear", "hidden"),
    [
        ("LT50350322008110PAC01_{}.tif:fmask", None, [0, 1], [2, 3, 4, 255]),
        ("HLS.L30.T33UUU.2021005T101309.v2.0.{}.tif:Fmask", 255, [0, 64, 96], [66, 68, 72, 255]),
        ("ard_2021-01-05_{}.tif:fmask", 0, [1, 5], [0, 2, 3, 4]),
        ("MOD13Q1.A2021001.h12v10.061_{}.tif:pixel_reliability", None, [0, 1], [2, 3, 255]),
        ("CB4-16D_V2_007004_20180829_{}.tif:CMASK", 0, [127], [0, 255]),
        ("SENTINEL-2_MSI_20LKP_{}_2021-01-05.tif:CLOUD", None, [4, 5], [0, 3, 9]),
        ("site_2021-01-05_{}.tif:cloudmask", None, [0], [1, 255]),
    ],
)
def test_each_kind_of_mask_applies_by_its_own_codes(tmp_path, name, nodata, clear, hidden):
    name, mask = name.split(":")
    codes = np.array([clear + hidden], np.uint8)
    write(tmp_path / name.format(mask), codes, nodata=nodata)
    write(tmp_path / name.format("B04"), counts(codes.shape, dtype=np.int16), nodata=-9999)
    cube = rd.open_cube(tmp_path)
    assert_array_equal(cube.notnull(), np.isin(codes, clear)[None, None])
    assert tiled(cube).dtype == np.int16


def test_a_band_of_the_scenes_can_be_their_mask(tmp_path):
    flags = np.tri(SIDE, dtype=np.uint16)
    write(tmp_path / "20210105.tif", np.array([flags, RED]), names=["usable", "red"])
    cube = rd.open_cube(tmp_path, masks="usable", clear=[1])
    assert_array_equal(cube, np.where(flags, RED, np.nan)[None, None])


@pytest.mark.parametrize(
    ("dtype", "missing", "tag", "stated"),
    [
        (np.uint16, 0, 0, None),
        (np.int16, -9999, -9999, None),
        (np.int16, -9999, None, -9999),
        (np.float32, np.nan, np.nan, None),
        (np.float32, -9999.9, None, -9999.9),
        (np.float32, -3.4e38, None, None),
        (np.float64, -1.7e308, -1.7e308, None),
    ],
)
@pytest.mark.parametrize("resolution", [10, 20])
def test_nodata_goes_before_scaling_and_resampling(
    tmp_path, dtype, missing, tag, stated, resolution
):
    values = np.full((SIDE, SIDE), 32_000, dtype)
    values[:2, :2] = values[5, 5] = missing
    path = write(tmp_path / "20210105.tif", values, nodata=tag)
    cube = rd.open_cube(path, scale=4, offset=1, nodata=stated, resolution=resolution)
    expected = np.where(values == 32_000, 128_001, np.nan)[:: resolution // 10, :: resolution // 10]
    assert_array_equal(cube[0, 0], expected)


def test_signed_and_unsigned_scenes_do_not_wrap(tmp_path):
    write(tmp_path / "20210101.tif", np.array([[65_535, 0]], np.uint16), nodata=0)
    write(tmp_path / "20210102.tif", np.array([[-32_768, 0]], np.int16), nodata=0)
    cube = rd.open_cube(tmp_path)
    assert_array_equal(cube[:, 0, 0], [[65_535, np.nan], [-32_768, np.nan]])


@pytest.mark.parametrize("suffix", [".tif", ".jp2"])
def test_one_truncated_band_among_many_is_named(tmp_path, suffix):
    for day, band in np.ndindex(4, 3):
        write(tmp_path / f"2021010{day + 1}_B0{band + 2}{suffix}", counts((90, 90)))
    path = tmp_path / f"20210103_B03{suffix}"
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(rd.InputError, match=r"Cannot read \S*20210103_B03"):
        rd.open_cube(tmp_path).compute()
