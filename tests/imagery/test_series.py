import re

import numpy as np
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
        (CLEAN.replace("0.2,", "0.2,NA"), "utf-8"),
        (dates_as(r"\3/\2/\1"), "utf-8"),
        (dates_as(r"\2/\3/\1"), "utf-8"),
        (dates_as(r"\1\2\3"), "utf-8"),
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
