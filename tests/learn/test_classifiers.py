import numpy as np
import pyriemann.classification
import pyriemann.estimation
import pyriemann.tangentspace
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

import riemdask as rd
from riemdask.learn.validation import held_out_predictions
from tests.helpers import calibration_error, labelled_signals, spatial_folds

ITEMS, LABELS = labelled_signals(400)
MATRICES = rd.Covariance().transform(ITEMS)
VECTORS = ITEMS[:, :, :3].reshape(400, -1)


def held_out(model, samples):
    folds, right, confidence = spatial_folds(samples), [], []
    for fold in range(3):
        train, test = samples[folds != fold], samples[folds == fold]
        right.append(model.fit(train, train.label).predict(test) == test.label)
        confidence.append(model.predict_proba(test).max("class"))
    return np.concatenate(right), np.concatenate(confidence)


@pytest.mark.parametrize(("masked", "most_errors"), [(0, 66), (0.3, 78)])
def test_default_model_on_rondonia(rondonia, masked, most_errors):
    seen = np.random.default_rng(0).random((len(rondonia), 1, 25)) >= masked
    right, confidence = held_out(
        rd.default_classifier(), rondonia.where(seen | (rondonia != rondonia))
    )
    assert (~right).sum() <= most_errors  # 0.82 of a random forest's 81 and 95.
    assert calibration_error(confidence, right) < 0.05


def test_default_model_on_mato_grosso_beats_the_forest(mato_grosso):
    assert (~held_out(rd.default_classifier(), mato_grosso)[0]).sum() < 0.9 * 323


def test_nearest_centroid_gives_pyriemann_labels_on_real_series(rondonia):
    items, labels = rondonia.values, rondonia.label.values
    ours = make_pipeline(rd.Covariance("oas"), rd.NearestCentroid()).fit(items, labels)
    peer = make_pipeline(pyriemann.estimation.Covariances("oas"), pyriemann.classification.MDM())
    assert_array_equal(ours.predict(items), peer.fit(items, labels).predict(items))
    assert_allclose(ours.predict_proba(items), peer.predict_proba(items), atol=1e-6)


def test_tangent_vectors_agree_with_pyriemann_and_invert():
    step = rd.TangentSpace().fit(MATRICES)
    vectors = step.transform(MATRICES)
    assert_allclose(
        vectors, pyriemann.tangentspace.TangentSpace().fit_transform(MATRICES), atol=1e-7
    )
    assert_allclose(step.inverse_transform(vectors), MATRICES, atol=1e-11)


def test_linear_discriminant_agrees_with_scikit_learn():
    ours = rd.LinearDiscriminant(0.2).fit(VECTORS, LABELS).decision_function(VECTORS)
    peer = LinearDiscriminantAnalysis("lsqr", 0.2).fit(VECTORS, LABELS).decision_function(VECTORS)
    assert_allclose(ours - ours[:, :1], peer - peer[:, :1], atol=1e-9)


def test_kernel_discriminant_follows_the_formula():
    model = rd.KernelDiscriminant(50).fit(VECTORS, LABELS)
    z = (VECTORS - VECTORS.mean(axis=0)) / np.sqrt(VECTORS.var(axis=0).sum())
    landmarks, projected = model.landmarks_, z @ model.projection_
    assert projected.var(axis=0).sum() == pytest.approx(2)
    assert len(set(rbf_kernel(landmarks, projected).argmax(axis=1))) == 50
    features = np.hstack([rbf_kernel(projected, landmarks, gamma=0.5), z])
    features -= features.mean(axis=0)
    penalty = 4 * np.eye(62)
    penalty[:50, :50] = rbf_kernel(landmarks, gamma=0.5) + 1e-6 * np.eye(50)
    targets = LABELS[:, None] == model.classes_
    coef = np.linalg.solve(features.T @ features + 0.1 * penalty, features.T @ targets)
    expected = features @ coef + targets.mean(axis=0)
    assert_allclose(model.decision_function(VECTORS), expected, atol=1e-9)


def test_the_learnt_metric_stretches_the_features_that_matter():
    vectors = np.random.default_rng(0).standard_normal((1500, 12))
    labels = vectors[:, 0] * vectors[:, 1] > 0
    stretch = np.linalg.norm(rd.KernelDiscriminant().fit(vectors, labels).projection_, axis=1)
    assert stretch[:2].min() > 1.2 * stretch[2:].max()


@pytest.mark.parametrize(
    ("model", "points"), [(rd.NearestCentroid(), MATRICES), (rd.LinearDiscriminant(), VECTORS)]
)
def test_weights_count_like_repeats(model, points):
    weights = np.arange(400) % 4
    method = getattr(model, "decision_function", model.predict_proba)
    model.fit(points.repeat(weights, axis=0), LABELS.repeat(weights))
    expected = method(points)
    model.fit(points, LABELS, sample_weight=weights)
    assert_allclose(method(points), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [rd.NearestCentroid, rd.LinearDiscriminant, rd.KernelDiscriminant])
def test_a_class_weight_wins_items_for_its_class(kind):
    points = MATRICES if kind is rd.NearestCentroid else VECTORS
    plain, tilted = (
        (kind(class_weight=weights).fit(points, LABELS).predict(points) == "rice").sum()
        for weights in (None, {"rice": 1000})
    )
    assert tilted > plain
    with pytest.raises(rd.InputError, match="the classes are"):
        kind(class_weight={"ryce": 2}).fit(points, LABELS)


@pytest.mark.parametrize(
    ("classes", "none"),
    [(["a", "b"], ""), (np.uint8([0, 255]), -1), ([-1, 1], -2), ([1.0, 2.0], np.nan)],
)
def test_a_bad_item_gets_no_class(classes, none):
    model = rd.NearestCentroid().fit(MATRICES, np.resize(classes, 400))
    points = MATRICES[:3].copy()
    points[1] = np.nan
    with pytest.warns(rd.BadItemsWarning, match="1 of 3 items have no label"):
        assert_array_equal(model.predict(points)[1], none)


def test_validation_keeps_each_group_on_one_side():
    # Labels that only near copies can reveal: a split through a group would score perfectly.
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 5)
    values = random.standard_normal((100, 30))[groups] + 0.01 * random.standard_normal((500, 30))
    labels, (x, y) = random.integers(2, size=100)[groups], random.random((2, 500))
    samples = rd.as_items(values, label=labels, group=groups, x=x, y=y)
    assert (held_out_predictions(rd.KernelDiscriminant(), samples) == labels).mean() < 0.7
