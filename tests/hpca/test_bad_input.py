import numpy as np
import pytest
from numpy.testing import assert_allclose

import riemdask as rd
from riemdask.hpca import HybridPCA

POWER = rd.simulate_hpca("multilevel-3d", 5, n_points=9).power.assign_coords(
    subject=list("abcdefghij"), condition=["rest", "task"], segment=np.arange(9)
)


@pytest.fixture(scope="module")
def fitted():
    return HybridPCA().fit(POWER)


def spoilt(value=np.nan, **place):
    power = POWER.copy()
    power.loc[place] = value
    return power


@pytest.mark.parametrize(
    ("power", "message"),
    [
        (POWER[:6], r"Group 2 has one subject \(f\)"),
        (POWER[:0], "no subjects"),
        (spoilt(subject=list("ghij")), r"Group 2 has one subject with data \(f\)"),
        (spoilt(subject="c", region=4), "Subject c in condition rest at segment 0 .* region 4"),
        (spoilt(-np.inf, subject="h", segment=3), "Subject h .* segment 3 has 81 of 81 values"),
        (spoilt(subject="c", frequency=0).chunk(subject=2), "Subject c .* missing in part"),
        (spoilt(condition="task", segment=slice(5, 9)), "group 1 .* task at segment 5, or at 3"),
        (spoilt(condition="task", subject=list("fghij")), "2 has no data in condition task"),
        (spoilt(condition="task", subject=list("abcd")), "one subject seen in two conditions"),
        (POWER.assign_coords(group=("subject", [1, np.nan] * 5)), "Subject b has no group"),
        (POWER.rename(condition="visit"), "Expected real numbers .* 'visit'"),
        (POWER + 0j, "not complex128"),
        (POWER.values[0, 0, 0], r"not shape \(9, 9\)"),
        (POWER.isel(condition=[0]), "one condition only"),
        (POWER.isel(region=[0, 0, 1]), "regions, each with its own name"),
        (POWER.isel(frequency=slice(3)), "frequency has 3 points"),
        (POWER.isel(frequency=slice(None, None, -1)), "frequency must hold increasing numbers"),
        (POWER * 0 + 3, "group 1 do not differ"),
    ],
)
def test_the_cause_is_named(power, message):
    with pytest.raises(rd.InputError, match=message):
        HybridPCA().fit(power)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda _: HybridPCA(90).fit(POWER), "variance_explained must be a share"),
        (lambda _: HybridPCA(n_basis=2).fit(POWER), "n_basis must be a whole number from 4"),
        (lambda _: HybridPCA().fit(POWER, "diagnosis"), "no coordinate 'diagnosis'"),
        (lambda _: HybridPCA().fit(POWER, [1, 2]), "one per item"),
        (lambda model: model.transform(POWER.drop_vars("group")), "no coordinate 'group'"),
        (lambda model: model.transform(POWER, [3] * 10), "no group 3; it has 1, 2"),
        (lambda model: model.transform(POWER[:, :, 1:]), "The input has no region 1"),
        (lambda model: model.transform(POWER[..., 1:, :]), "the model needs all 9"),
        (lambda model: model.transform(POWER[:, 0]), "fitted on"),
        (lambda model: model.predict(POWER.assign_coords(segment=range(1, 10))), "no segment 9"),
        (lambda model: model.test("groups"), "can test group or condition or interaction"),
        (lambda model: model.test(groups=[1]), "needs two groups"),
        (lambda model: model.test(method="rotation"), "method must be one of"),
        (lambda model: model.test(n_resamples=10**9), "n_resamples must be from 19"),
        (lambda model: model.test(regions=["Cz"]), "no region Cz"),
        (lambda model: model.icc(95), "level must lie between 0 and 1"),
        (lambda _: rd.simulate_hpca("3d", 10**6), "at most"),
    ],
)
def test_a_wrong_call_is_explained(fitted, use, message):
    with pytest.raises(rd.InputError, match=message):
        use(fitted)


def test_too_many_scores_are_refused():
    noise = np.random.default_rng(0).standard_normal((6, 8, 150, 8, 8))
    with pytest.raises(rd.InputError, match=r"limit is 2,000. Lower variance_explained"):
        HybridPCA(1).fit(noise)


def test_a_subject_with_no_data_is_left_out():
    with pytest.warns(rd.BadItemsWarning, match="1 of 10 subjects have no data.*: c"):
        model = HybridPCA().fit(spoilt(subject="c"))
    assert model.scores_.sel(subject="c").isnull().all()
    without = HybridPCA().fit(POWER.drop_sel(subject="c"))
    assert_allclose(model.scores_.drop_sel(subject="c"), without.scores_, atol=1e-8)
    assert_allclose(model.test().p, without.test().p)


def test_a_bad_new_subject_leaves_its_neighbours_alone(fitted):
    with pytest.warns(rd.BadItemsWarning, match="1 of 10 .* missing in part"):
        scores = fitted.transform(spoilt(subject="c", region=4))
    assert scores[2].isnull().all() and scores.status[2] == rd.Status.INVALID_POINT
    assert_allclose(scores.drop_sel(subject="c"), fitted.scores_.drop_sel(subject="c"), atol=1e-10)
