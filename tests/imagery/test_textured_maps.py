import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import riemdask as rd

STEPS = pytest.mark.parametrize("step", [rd.NCMSG(), rd.HeteroscedasticPCA(2)], ids=repr)


@STEPS
@pytest.mark.parametrize("window", [None, 3])
def test_a_map_of_a_saved_model_is_its_prediction_for_each_pixel(region, step, window, tmp_path):
    cube, truth = region.cube[..., :40, :40], region.truth[:40, :40]
    samples = rd.extract_samples(cube, truth, window=window)
    model = make_pipeline(*[rd.Window(3)] * bool(window), clone(step), rd.NearestCentroid())
    rd.save_model(model.fit(samples, samples.label), tmp_path / "model")
    result = rd.predict_map(rd.load_model(tmp_path / "model"), cube).compute()
    predicted = model.predict(samples)
    assert_array_equal(np.array(result.label.classes)[result.label].ravel(), predicted)
    assert (predicted == samples.label).mean() > 0.45  # Of nine crops.
    with pytest.raises(rd.InputError, match="compared date by date"):
        rd.predict_map(model, cube[1:])
    assert (rd.predict_map(model, cube / 1e4).status == rd.Status.WRONG_SCALE).mean() > 0.99


@STEPS
def test_clusters_of_a_lazy_cube_keep_its_coordinates(region, step):
    cube = region.cube[..., :20, :40]
    points = step.transform(cube)
    clusters = rd.KMeans(3, n_init=1).fit_predict(points)
    assert clusters.dims == ("y", "x") and clusters.chunks
    assert_array_equal(clusters.x, cube.x)
    assert_array_equal(clusters, rd.KMeans(3, n_init=1).fit(points.compute()).labels_)
