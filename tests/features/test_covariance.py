import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pyriemann.geometry.covariance import covariances

import riemdask as rd
from tests.helpers import signals

METHODS = {"sample": "scm", "oas": "oas", "ledoit_wolf": "lwf"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("size", "length"), [(2, 9), (13, 45), (13, 3), (20, 1000)])
def test_agrees_with_pyriemann(method, dtype, size, length):
    items = signals(21, size, length, dtype=dtype) + 5
    expected = covariances(items, METHODS[method])
    assert_allclose(rd.Covariance(method).transform(items), expected, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("length", [30, 3000])
def test_missing_samples_are_left_out(method, length):
    items = signals(20, 4, length)
    hidden = np.random.default_rng(0).random(items.shape) < 0.1
    kept = [item[:, ~gaps.any(axis=0)] for item, gaps in zip(items, hidden, strict=True)]
    expected = [covariances(item[None], METHODS[method])[0] for item in kept]
    for marked in np.where(hidden, np.nan, items), np.ma.array(items, mask=hidden):
        assert_allclose(rd.Covariance(method).transform(marked), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [
        ("i2", -9999),
        ("u2", 0),
        ("u1", 255),
        ("i4", -1),
        (">i2", 7),
        ("f4", -3.4e38),
        ("f8", -1.7e308),
    ],
)
def test_stored_values_never_wrap_and_nodata_is_masked(dtype, nodata):
    top = min(np.iinfo(dtype).max - 1, 65535) if "f" not in dtype else 1000
    values = np.random.default_rng(0).integers(10, top, (37, 3, 12)).astype(dtype)
    expected = covariances(values[..., 1:].astype(float), "scm")
    values[:, 1, 0] = nodata
    for layout in values, np.asfortranarray(values):
        items = xr.DataArray(layout, dims=("item", "band", "time"), attrs={"nodata": nodata})
        assert_allclose(rd.Covariance().transform(items), expected, rtol=1e-10)


@pytest.mark.parametrize("length", [10, 3000])
def test_each_fault_has_its_status(length):
    items = signals(6, 3, length)
    items[0], items[1, :, 1:], items[2], items[3] = np.nan, np.nan, 0.1, 1e200 * items[3]
    with pytest.warns(rd.BadItemsWarning, match="4 of 6 items"):
        result = rd.Covariance("oas").transform(rd.as_items(items))
    expected = ["NO_DATA", "TOO_FEW_SAMPLES", "CONSTANT", "INVALID_POINT", "OK", "OK"]
    assert [rd.Status(code).name for code in result.status.values] == expected
    assert result[:4].isnull().all()
    assert_allclose(result[4:], covariances(items[4:], "oas"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1e-13, 1e6])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-11)])
def test_the_unit_does_not_matter(method, scale, dtype, tolerance):
    items, estimator = signals(30, 5), rd.Covariance(method)
    plain, scaled = estimator.transform(items), estimator.transform((scale * items).astype(dtype))
    assert_allclose(rd.distance(scaled, scaled[0]), rd.distance(plain, plain[0]), atol=tolerance)
