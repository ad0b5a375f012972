from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import riemdask as rd
from riemdask.imagery.archives.names import name_of
from tests.imagery.archives.products import counts, days, write


@pytest.mark.parametrize(
    ("path", "band"),
    [
        ("T33UUU_20210105T102101_B8A_20m.jp2", "B8A"),
        ("S2B_33UUU_20210105_0_L2A/B04.tif", "B04"),
        ("tiles/33/U/UU/2021/1/5/0/R10m/B04.jp2", "B04"),
        ("LC08_L2SP_190028_20210105_20230823_02_T1_SR_B4.TIF", "SR_B4"),
        ("LC08_L2SP_190028_20210105_20230823_02_T1_QA_PIXEL.TIF", "QA_PIXEL"),
        ("LC08_L1TP_190028_20210105_20230823_01_T1_sr_band4.tif", "sr_band4"),
        ("LE70350322021005EDC00_b3.tif", "b3"),
        ("HLS.S30.T33UUU.2021005T101309.v2.0.Fmask.tif", "Fmask"),
        ("MOD13Q1.A2021005.h12v10.061.2021022030405_250m_16_days_NDVI.tif", "NDVI"),
        ("MOD09A1.061_sur_refl_b02_doy2021005_aid0001.tif", "sur_refl_b02"),
        ("MOD13Q1.061__250m_16_days_pixel_reliability_doy2021005000000.tif", "pixel_reliability"),
        ("CBERS_4_MUX_20210105_157_121_L4_BAND7.tif", "BAND7"),
        ("CB4_64_16D_STK_022024_2021-01-05_2021-01-20_EVI.tif", "EVI"),
        ("nir/2021.01.05.tif", "nir"),
        ("https://host/20200101/a_20210105_red.tif?expires=20300101&b=B02", "red"),
        ("cloud_free_20210105.tif", None),
    ],
)
def test_the_usual_names_give_their_date_and_band(path, band):
    name = name_of(f"/archive/{path}")
    assert name.band == band
    assert name.day == date(2021, 1, 5)


def test_a_pattern_reads_other_names_and_leaves_other_files_out(tmp_path):
    values = counts((2, 2, 5, 6))
    for day, scene in zip(["28.02.2021", "01.03.2021"], values, strict=True):
        for band, plane in zip(["dry", "wet_soil"], scene, strict=True):
            write(tmp_path / day[3:] / f"farm_{band}_{day}_v2.tif", plane)
    write(tmp_path / "heights.tif", values[0, 0])
    cube = rd.open_cube(tmp_path, pattern="farm_{band}_{date:%d.%m.%Y}_*.tif")
    assert_array_equal(cube, values)
    assert (days(cube), list(cube.band)) == (["2021-02-28", "2021-03-01"], ["dry", "wet_soil"])
    for pattern, message in [
        ("farm_{band}_{date:%m.%d.%Y}_*", "'28.02.2021' in .* is no date"),
        ("field_{date}", "No file is named like"),
        ("*.tif", "neither"),
    ]:
        with pytest.raises(rd.InputError, match=message):
            rd.open_cube(tmp_path, pattern=pattern)


@pytest.mark.parametrize("bands", [("dry", "wet"), ("NDVI_max", "NDVI_min")])
def test_bands_with_unknown_names_are_not_merged_as_scenes(tmp_path, bands):
    values = counts((2, 2, 5, 6))
    for day, band in np.ndindex(2, 2):
        write(tmp_path / f"2021-03-0{day + 1}_{bands[band]}.tif", values[day, band])
    with pytest.raises(rd.InputError, match=r"may be two bands.*pattern"):
        rd.open_cube(tmp_path)
    assert_array_equal(rd.open_cube(tmp_path, pattern="{date}_{band}"), values)


def test_bands_are_matched_in_any_spelling_and_a_missing_one_is_named_with_its_scene(tmp_path):
    values = counts((3, 3, 5, 6))
    for day, band in np.ndindex(3, 3):
        name = [["B8", "B8A", "B11"], ["b08", "b8a", "b11"]][day % 2][band]
        write(tmp_path / f"2021-03-0{day + 1}" / f"{name}.tif", values[day, band])
    assert_array_equal(rd.open_cube(tmp_path), values)
    assert_array_equal(rd.open_cube(tmp_path, bands=["B11", "B08"]), values[:, [2, 0]])
    (tmp_path / "2021-03-02" / "b8a.tif").unlink()
    with pytest.raises(rd.InputError, match=r"2021-03-02/b\d+\.tif lacks B8A"):
        rd.open_cube(tmp_path)
    assert_array_equal(rd.open_cube(tmp_path, start="2021-03-03"), values[2:])


def test_one_band_is_called_as_its_files_describe_it_and_is_never_passed_off_as_another(tmp_path):
    write(tmp_path / "plain" / "NDVI_20210105.tif", counts())
    write(tmp_path / "described" / "NDVI_20210105.tif", counts(), names=["greenness"])
    assert list(rd.open_cube(tmp_path / "described").band) == ["greenness"]
    assert list(rd.open_cube(tmp_path / "plain", bands=["index"]).band) == ["index"]
    with pytest.raises(rd.InputError, match="lacks EVI"):
        rd.open_cube(tmp_path / "plain", bands=["EVI"])


def test_a_date_range_includes_its_ends_and_opens_no_other_file(tmp_path):
    for day in "20201231", "20210101", "20210228", "20210301":
        write(tmp_path / f"{day}.tif", counts())
    (tmp_path / "20220101.tif").write_bytes(b"damaged")
    assert days(rd.open_cube(tmp_path, start="2021", end="2021-02")) == ["2021-01-01", "2021-02-28"]
    assert days(rd.open_cube(tmp_path, end=date(2020, 12, 31))) == ["2020-12-31"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "01/02/2021"}, "is no date"),
        ({"end": "2021-02-30"}, "is no date"),
        ({"start": "2022", "end": "2021"}, "after the end"),
        ({"start": "2022"}, "No scene is left"),
        ({"scale": 0}, "positive"),
        ({"scale": 0.0001, "offset": -1000}, "offset=-0.1"),
        ({"resolution": 1e-5}, "The cube would have"),
        ({"crs": "EPSG:4326", "resolution": 10}, "in degrees"),
        ({"crs": "utm please"}, "no CRS"),
        ({"crs": 32633, "like": "a.tif"}, "whole grid"),
        ({"aoi": [16, 45, 15, 46]}, "west, south, east and north"),
        ({"aoi": [45, 15, 46, 16]}, "No scene meets"),
        ({"aoi": "absent.gpkg"}, "Cannot read the area"),
        ({"resampling": "cubist"}, "Choose nearest"),
        ({"masks": "absent"}, "No raster matches absent"),
        ({"masks": True}, "No masks lie with"),
    ],
)
def test_a_bad_option_is_refused_with_its_remedy(tmp_path, options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.open_cube(write(tmp_path / "20210105.tif", counts()), **options)


def test_a_modis_order_opens_with_its_reliability_and_without_its_angles(tmp_path):
    values, flags = counts((2, 5, 6), dtype=np.int16), np.eye(5, 6, dtype=np.int8) * 3
    layers = {"NDVI": values[0], "red_reflectance": values[1], "pixel_reliability": flags}
    for name, plane in (layers | {"VI_Quality": flags, "sun_zenith_angle": flags}).items():
        write(tmp_path / f"MOD13Q1.061__250m_16_days_{name}_doy2021017_aid0001.tif", plane)
    cube = rd.open_cube(tmp_path)
    assert (days(cube), list(cube.band)) == (["2021-01-17"], ["NDVI", "red"])
    assert_array_equal(cube[0], np.where(flags, np.nan, values))


def test_what_lies_beside_or_below_the_scenes_is_not_mixed_in(tmp_path):
    values = counts((2, 5, 6))
    write(tmp_path / "20210105.tif", values)
    write(tmp_path / "old" / "20210106.tif", values)
    rd.write_cube(rd.open_cube(tmp_path, scale=2), tmp_path / "cube.zarr")
    assert_array_equal(rd.open_cube(tmp_path), [values])
