import numpy as np
import pytest
from sklearn.decomposition import PCA

import riemdask as rd
from tests import real


def test_components_are_scikit_learns_on_a_real_image(data):
    cube = real.indian_pines()[0]
    found = rd.principal_components(cube.chunk(y=50, band=30), 5)
    expected = PCA(5).fit_transform(cube.values.reshape(200, -1).T.astype(float))
    assert found.chunks and found.dims == ("time", "band", "y", "x")
    np.testing.assert_allclose(found.values.reshape(5, -1).T, expected, atol=0.05)


def test_missing_pixels_stay_missing_and_the_grid_stays(region):
    found = rd.principal_components(region.cube, 2)
    counts = region.cube.fillna(-9999).astype(np.int16).assign_attrs(nodata=-9999)
    np.testing.assert_array_equal(found.isnull(), region.cube[:, :2].isnull())
    np.testing.assert_allclose(rd.principal_components(counts, 2), found, atol=0.01)
    assert found.odc.geobox == region.cube.odc.geobox
    with pytest.raises(rd.InputError, match="has 4 bands"):
        rd.principal_components(region.cube, 5)
