import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import riemdask as rd
from tests.helpers import no_compute, signals


def layouts(region):
    cube = region.cube
    return cube, cube.compute(), cube.chunk(y=(1, 2, 67), x=41, time=5)


def test_each_item_is_its_neighbourhood_at_any_tile_border(region):
    values = np.pad(region.cube.values, [(0, 0), (0, 0), (2, 2), (2, 2)], constant_values=np.nan)
    for cube in layouts(region):
        with no_compute():
            items = rd.Window(5).fit_transform(cube)
        items = items.values
        for y, x in (0, 0), (31, 32), (69, 40), (2, 89):
            assert_array_equal(
                items[y, x], values[..., y : y + 5, x : x + 5].swapaxes(0, 1).reshape(4, -1)
            )


@pytest.mark.parametrize(
    ("time", "points"),
    [("samples", rd.Covariance()), ("samples", rd.SeasonalCovariance(n_terms=4))],
)
def test_a_map_of_windows_has_no_seams(region, tmp_path, time, points):
    samples = rd.extract_samples(region.cube, region.truth, window=3, max_per_class=30)
    model = make_pipeline(rd.Window(3, time=time), points, rd.NearestCentroid())
    rd.save_model(model.fit(samples, samples.label), tmp_path / "model")
    everything = rd.extract_samples(region.cube.chunk(-1), region.truth, window=3)
    expected = model.predict(everything).values.reshape(70, 90)
    for cube in *layouts(region), region.cube.isel(band=[2, 1, 0, 3]):
        with no_compute():
            result = rd.predict_map(rd.load_model(tmp_path / "model"), cube)
        assert_array_equal(model.classes_[result.label], expected)


def test_dates_as_channels_of_a_complex_image():
    values = signals(2, 3, 400, dtype=complex).reshape(2, 3, 20, 20)
    cube = xr.DataArray(values, dims=("time", "band", "y", "x")).chunk(x=7)
    model = make_pipeline(rd.Window(5, time="channels"), rd.Covariance(center=False)).fit(cube)
    window = values[..., 8:13, 5:10].swapaxes(0, 1).reshape(6, 25)
    assert_allclose(model.transform(cube)[10, 7], window @ window.conj().T / 25)
    with pytest.raises(rd.InputError, match="has 1 dates"):
        model.transform(cube[:1])


def test_a_pixel_without_data_borrows_no_label(region):
    image = region.cube.mean("time").compute()
    model = make_pipeline(rd.Window(3), rd.Covariance("oas"), rd.KMeans(3, n_init=1)).fit(image)
    image[:, 10, 10] = np.nan
    assert np.argwhere(rd.predict_map(model, image).status.values).tolist() == [[10, 10]]
