import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import riemdask as rd

CLEAN = """sample,crop,area,date,red,nir
7,blé,3,2021-03-02,0.1,0.5
7,blé,3,2021-04-20,0.2,
9,maïs,4,2021-04-20,0.4,0.8
9,maïs,4,2021-03-02,0.3,0.7
"""


def dates_as(pattern):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", pattern, CLEAN)


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "series.csv").write_bytes(text.encode(encoding))
    return rd.read_samples(tmp_path / "series.csv", label="crop")


def test_a_clean_table(tmp_path):
    samples = read(tmp_path, CLEAN)
    assert_array_equal(samples, [[[0.1, 0.2], [0.5, np.nan]], [[0.3, 0.4], [0.7, 0.8]]])
    assert samples.label.values.tolist() == ["blé", "maïs"]
    assert samples.band.values.tolist() == ["red", "nir"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        (CLEAN.replace(",", " , ").replace("\n", "\r\n\r\n"), "utf-8"),
        ("Field survey, crop by date\n\n" + CLEAN + ",,,,,\n", "utf-8"),
        (CLEAN.replace("sample,crop,area,date", "ID,Crop,Area,DATE"), "utf-8"),
        (CLEAN.replace("0.2,", "0.2,NA").replace("0.8", "0.8,,,"), "utf-8"),
        (CLEAN.replace(",blé", ', "blé"').replace("\n", ",\r"), "utf-8"),
        (CLEAN.replace("blé", "BLE\u0301", 1) + CLEAN, "utf-8"),
        (dates_as(r"\1-\2-\3T00:00:00+02:00"), "utf-8"),
        (dates_as(r"\3/\2/\1"), "utf-8"),
        (dates_as(r"\2/\3/\1"), "utf-8"),
        (dates_as(r"\1\2\3"), "utf-8"),
        (CLEAN.replace("2021-03-02", "2021061").replace("2021-04-20", "1618876800000"), "utf-8"),
        (CLEAN.replace("2021-03-02", "44257").replace("2021-04-20", "20 Apr 2021"), "utf-8"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    xr.testing.assert_equal(read(tmp_path, text, encoding), read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dates_as(r"\3/\2/\1").replace("20/", "05/"), "line 2.*day or the month first"),
        (CLEAN.replace("0.7", "0.7x"), "line 5, column 'nir'.*not a number"),
        (CLEAN.replace("2021-04-20", "April", 1), "line 3.*not a date"),
        (CLEAN.replace("maïs", "riz", 1), "line 5.*second class"),
        (CLEAN + "9,maïs,4,2021-03-02,0.3,0.9\n", "line 6.*occurs twice"),
        (CLEAN + "9,maïs,4,2021-05-02,0,3,0,9\n", "line 6.*more cells"),
        (CLEAN.replace("0.5", '"0.5'), "line 2.*quote is not closed"),
        (dates_as(r"\1\2").replace("2021", "2011"), "line 2.*not a date"),
        (CLEAN.replace(",", ";").replace("0.", "1.00"), "line 2.*thousands"),
        (CLEAN.replace("crop", "class"), "no column 'crop'.*class"),
        (CLEAN.replace("date", "when"), "no column 'date'"),
        (CLEAN.splitlines()[0], "no rows"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(rd.InputError, match=message):
        read(tmp_path, text)


def test_real_tables(rondonia, mato_grosso):
    assert (rondonia.shape, mato_grosso.shape) == ((1202, 11, 25), (1892, 4, 23))
    assert rondonia.sel(band="B11")[0, 1] == 0.1325
    assert mato_grosso.date.dims == ("item", "time")


DATES = pd.to_datetime(["2021-03-02", "2021-04-20", "2021-05-14", "2021-06-01"])
VALUES = np.arange(24).reshape(3, 2, 4) / 32
VALUES[1, 0, 2] = np.nan
COORDS = {"sample": [4, 7, 9], "band": ["B04", "B8A"], "date": DATES}
TIDY = xr.DataArray(VALUES, COORDS).to_dataframe("value").reset_index()
TIDY.insert(1, "crop", TIDY["sample"].map({4: "blé", 7: "=1+1", 9: "blé"}))


def pivot(*columns):
    rows = [name for name in TIDY if name not in (*columns, "value")]
    return TIDY.pivot(index=rows, columns=list(columns), values="value")


def wide(title):
    table = pivot("band", "date")
    table.columns = [title.format(b=b, d=d, n=DATES.get_loc(d) + 8) for b, d in table]
    return table.reset_index()


def assert_is_the_series(samples, dated=True):
    assert_array_equal(samples.sortby("band"), VALUES)
    assert sorted(samples.band.values) == ["B04", "B8A"]
    assert samples.label.values.tolist() == ["blé", "=1+1", "blé"]
    assert list(samples.indexes.get("time", [])) == (list(DATES) if dated else [])


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet"])
@pytest.mark.parametrize(
    "columns", [(), ("band",), ("date",), "{b}_{d:%Y-%m-%d}"], ids=["tidy", "long", "bands", "wide"]
)
def test_every_layout_in_every_format(tmp_path, columns, suffix):
    if isinstance(columns, str):
        table = wide(columns)
    else:
        table = pivot(*columns).rename(columns=str).reset_index() if columns else TIDY
    path = tmp_path / f"series{suffix}"
    table.to_parquet(path) if suffix == ".parquet" else table.to_csv(path)
    samples = rd.read_samples(path, "crop")
    assert_is_the_series(samples)
    assert samples["sample"].values.tolist() == [4, 7, 9]
    assert_array_equal(rd.read_samples(path, "crop", bands=["b8a"]), VALUES[:, 1:])


@pytest.mark.parametrize(
    "title",
    [
        "{d:%Y-%m-%d}_{b}",
        "{b}_{d:%Y%m%d}",
        "{d:%Y_%m_%d}_{b}",
        "X{d:%Y.%m.%d}.{b}",
        "{b} ({d:%d/%m/%Y})",
        "{b} {d:%d %b %Y}",
        "{d:%Y%m%d}T000000_{d:%Y%m%d}T101511_T32TQM_{b}",
        "LC08_044034_{d:%Y%m%d}_{b}",
        "{b}_{n}",
        "{b}_t{n:02}",
        "t{n}_{b}",
    ],
)
def test_the_usual_names_of_wide_columns_in_any_order(title):
    table = wide(title).drop(columns="sample").assign(yield_202109=3.5, cut_2021_09=1).iloc[:, ::-1]
    assert_is_the_series(rd.read_samples(table, "crop"), dated="{d" in title)


def test_a_pivoted_frame_keeps_its_index_and_two_levels_of_columns(tmp_path):
    pivot("band", "date").to_parquet(tmp_path / "series.parquet")
    assert_is_the_series(rd.read_samples(tmp_path / "series.parquet", "crop"))


@pytest.mark.parametrize("style", ["index", "columns", "merged above", "merged beside"])
def test_a_header_of_several_rows(tmp_path, style):
    table = pivot("band", "date")
    text = table.to_csv() if style == "index" else table.reset_index().to_csv(index=False)
    if style.startswith("merged"):
        names, bands, dates = "sample,crop,", "B04,,,,B8A,,,", ",".join([*DATES.astype(str)] * 2)
        above, beside = f",,{bands}\n{names}{dates}", f"{names}{bands}\n,,{dates}"
        text = "\n".join([above if style == "merged above" else beside, *text.split("\n")[2:]])
    assert_is_the_series(read(tmp_path, text))


def test_numbered_bands_are_not_taken_for_steps():
    table = pd.DataFrame(np.eye(4), columns=["band_1", "band_2", "band_3", "band_4"])
    with pytest.raises(rd.InputError, match="no column 'date'"):
        rd.read_samples(table.assign(label="a"))


def test_series_without_an_identifier_are_told_apart_by_position():
    table = pivot("band").reset_index()
    table = table.assign(lon=table.pop("sample") / 10, lat=48.0, id=range(len(table)))
    assert_is_the_series(rd.read_samples(table, "crop"))


def test_the_pixels_of_one_parcel_are_one_group():
    table = wide("{b}_{d:%Y%m%d}").assign(parcel_id=[5, 6, 5], lon=[0, 1, 2], lat=0)
    assert rd.read_samples(table, "crop").group.values.tolist() == [5, 6, 5]


def test_series_without_a_label_are_left_out_and_counted(tmp_path):
    text = CLEAN.replace("maïs", "", 1).replace("blé", "NA")
    with pytest.warns(rd.BadItemsWarning, match="1 of 2 series.*line 2"):
        samples = read(tmp_path, text)
    assert_array_equal(samples, read(tmp_path, CLEAN)[1:])


@pytest.mark.parametrize(
    ("red", "nir", "expected"),
    [("0,5", "1.234", 1234), ("0.5", "1,234", 1234), ("0,5", "1,234", 1.234)],
)
def test_other_columns_tell_a_thousands_separator_from_a_decimal_mark(tmp_path, red, nir, expected):
    text = f"sample;crop;date;red;nir\n1;a;2021-03-02;{red};{nir}\n1;a;2021-03-09;1;850\n"
    assert read(tmp_path, text)[0, 1].values.tolist() == [expected, 850]
    with pytest.raises(rd.InputError, match=r"line 2.*decimal mark or a thousands"):
        read(tmp_path, text.replace(red, "2").replace(nir, "1,234"))


def test_whole_numbers_keep_their_value_under_a_thousands_separator(tmp_path):
    text = CLEAN.replace("blé", '"1,100"').replace("maïs", "210")
    assert read(tmp_path, text).label.values.tolist() == [1100, 210]


def test_wide_columns_that_cannot_be_read_are_named():
    with pytest.raises(rd.InputError, match=r"'B04_02/03/2021'.*day or the month first"):
        rd.read_samples(wide("{b}_{d:%d/%m/%Y}").filter(regex="crop|0[12]/"), "crop")
    with pytest.raises(rd.InputError, match="lacks B11"):
        rd.read_samples(wide("{b}_{d:%Y%m%d}"), "crop", bands=["B04", "B11"])


def test_a_wide_table_of_several_seasons_is_the_long_one(data, mato_grosso):
    table = pd.read_csv(data / "mato_grosso" / "samples.csv.gz", nrows=23 * 150)
    table = table.pivot(index=["sample", "label"], columns="date", values=["NDVI", "EVI"])
    samples, expected = rd.read_samples(table), mato_grosso[:150, :2]
    assert_array_equal(samples, expected)
    assert_array_equal(samples.date, expected.date)
