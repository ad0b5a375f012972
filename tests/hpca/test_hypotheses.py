import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import riemdask as rd
from benchmarks.hpca_tests import rejections
from riemdask.hpca import HybridPCA
from riemdask.hpca.hypotheses import adjusted
from riemdask.hpca.permutation import Flipping, Regrouping
from riemdask.hpca.resampling import replicate


def p_value(resampler):
    replicates = replicate(resampler, 125)
    return (1 + (replicates >= resampler.observed * (1 - 1e-9)).sum()) / (1 + resampler.count)


def test_one_coordinate_gives_the_classical_tests():
    values = np.random.default_rng(0).normal(0.7, 1, 11)
    first, second, curves = values[:4], values[4:], values[None, :, None]

    def welch(x, y, axis=0):
        test = stats.ttest_ind(x, y, axis=axis, equal_var=False)
        return (test.df - 0.5) * np.log1p(test.statistic**2 / test.df)

    groups = Regrouping(curves, (4, 7), 999, 0)
    expected = stats.permutation_test((first, second), welch, alternative="greater")
    assert_allclose([groups.observed[0], p_value(groups)], [expected.statistic, expected.pvalue])
    expected = stats.permutation_test((values,), np.mean, permutation_type="samples")
    assert_allclose(p_value(Flipping(curves, 9999, 0, False)), expected.pvalue)
    rotated, student = Flipping(curves[:, :5], 99999, 0, True), stats.ttest_1samp(values[:5], 0)
    assert_allclose(rotated.observed, student.statistic**2)
    assert p_value(rotated) == pytest.approx(student.pvalue, abs=0.005)


def test_each_grouping_of_three_groups_is_taken_once():
    groups = Regrouping(np.random.default_rng(0).normal(size=(1, 9, 3)), (2, 3, 4), 2000, 0)
    statistics = np.append(replicate(groups, 125), groups.observed)
    assert len(np.unique(statistics.round(10))) == len(statistics) == 1260


@pytest.mark.parametrize("sizes", [(4, 4), (4, 5), (3, 3, 2), (9, 9)])
def test_groups_far_apart_get_the_smallest_p_value(sizes):
    curves = np.random.default_rng(0).normal(np.repeat([0, 50, 200][: len(sizes)], sizes))
    groups = Regrouping(curves[None, :, None], sizes, 999, 0)
    assert p_value(groups) == pytest.approx(groups.smallest_p)


@pytest.mark.parametrize("coordinates", [1, 20])
def test_a_small_group_with_a_large_spread_keeps_the_level(coordinates):
    curves = np.random.default_rng(0).normal(size=(3000, 35, coordinates))
    curves[:, :5] *= 2
    groups = Regrouping(curves, (5, 30), 59, 0)
    rejected = (groups.draw(0, 59) >= groups.observed[:, None]).sum(axis=1) < 3
    assert 0.03 < rejected.mean() < 0.075


def test_adjustments():
    p = np.array([0.04, 0.01, 0.5, 0.03])
    assert_allclose(adjusted(p, "holm"), [0.09, 0.04, 0.5, 0.09])
    assert_allclose(adjusted(p, "bh"), [0.16 / 3, 0.04, 0.5, 0.16 / 3])


def test_the_distances_are_the_published_statistics():
    model = HybridPCA().fit(rd.simulate_hpca("multilevel", 6, n_points=15).power)
    shifts = model.shifts_
    change = shifts.diff("condition").squeeze()
    for effect, curves, dim in ("condition", shifts, "condition"), ("interaction", change, "group"):
        expected = ((curves - curves.mean(dim)) ** 2).sum(dim).integrate("frequency") ** 0.5
        assert_allclose(model.test(effect, n_resamples=19).distance, expected)


def test_a_replicate_is_what_a_fit_to_relabelled_subjects_observes():
    power = rd.simulate_hpca("multilevel-3d", 5, n_points=9, effect=0.1).power
    power = power.where(np.random.default_rng(0).random((10, 2, 1, 1, 9)) < 0.9)
    model, other = HybridPCA().fit(power), HybridPCA().fit(power, [1, 2] * 5)
    for effect in "group", "interaction":
        gaps = model.test(effect).replicates - other.test(effect).statistic
        assert abs(gaps).max("region").min() < 1e-9


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("effect", ["group", "condition", "interaction"])
def test_an_effect_is_found_in_its_region_alone(effect, method):
    power = rd.simulate_hpca("multilevel-3d", 16, n_points=10, effect=0, sparse=True).power
    group, condition = 2 * power.group - 3, 2 * power.condition - 3
    signs = {"group": group, "condition": condition, "interaction": group * condition}
    # The other effects are there in every region, and must not show.
    present = {
        "group": ["condition"],
        "condition": ["group"],
        "interaction": ["group", "condition"],
    }
    power = power + sum(2 * signs[other] * power.segment for other in present[effect])
    model = HybridPCA().fit(power + signs[effect] * (power.region == 5))
    result = model.test(effect, method=method, n_resamples=399)
    assert (result.p_adjusted.sel(region=5) < 0.05).all()
    assert (result.p_adjusted.drop_sel(region=5) > 0.05).all()


@pytest.mark.parametrize(
    ("design", "method", "n_subjects"), [("multilevel", "auto", 5), ("3d", "bootstrap", 15)]
)
def test_the_level_is_kept(design, method, n_subjects):
    rates = rejections(design, n_subjects, [method], n_sets=50, n_points=10)
    # Four standard errors above 0.05, were a data set's nine regions to count as two.
    assert all(0.005 < rate < 0.13 for rate in rates.values()), rates


@pytest.mark.parametrize("effect", ["group", "condition", "interaction"])
def test_the_bootstrap_spreads_as_the_null_does(effect):
    power = rd.simulate_hpca("multilevel", 200, n_points=12, effect=0, noise_variance=1e-3).power
    # A strong wave, common to all subjects, keeps the smoother from shrinking anything.
    model = HybridPCA().fit(power + 5 * np.sin(12 * power.frequency) * (power.region == 3))
    replicates = model.test(effect, regions=[3], method="bootstrap").replicates
    # E T² from the design: the variance of each level in region 3, over the subjects.
    between, within = 1.25 / 8 + 0.625 / 4, 0.625 / 10
    expected = {"group": between + within / 2, "condition": within, "interaction": 2 * within}
    assert 200 * float((replicates**2).mean()) == pytest.approx(expected[effect], rel=0.15)


def test_five_subjects_can_show_a_change():
    model = HybridPCA().fit(rd.simulate_hpca("multilevel", [5, 6], n_points=10, effect=3).power)
    result = model.test("condition")
    assert list(result.method) == ["rotation", "permutation"]
    assert (result.p[0] < 0.01).all() and (result.p[1] == 1 / 32).all()


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_a_group_that_is_too_small_gets_no_p_value(method):
    power = rd.simulate_hpca("multilevel", [3, 6, 5], n_points=10, effect=0).power
    model = HybridPCA().fit(power)
    with pytest.warns(rd.BadItemsWarning, match="Group 1 has 3 subjects.* needs [45]"):
        within = model.test("condition", method=method)
        pair, rest = model.test(groups=[1, 2], method=method), model.test(method=method)
        interval = model.icc(n_resamples=19)
    assert_array_equal(within.p.notnull().all("region"), [False, True, True])
    assert_array_equal(interval.low.notnull(), [False, True, True])
    assert pair.p_adjusted.isnull().all() and rest.attrs["groups"] == [2, 3]
    if method == "auto":
        assert_allclose(rest.p, HybridPCA().fit(power[3:]).test().p)


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_a_region_has_the_same_p_value_alone(method):
    model = HybridPCA().fit(rd.simulate_hpca("3d", 8, n_points=10, effect=0).power)
    every, one = (model.test(regions=r, method=method, n_resamples=199) for r in (None, [4]))
    xr.testing.assert_allclose(one.replicates, every.replicates.sel(region=[4]))
    other = model.test(method=method, n_resamples=199, random_state=1)
    assert not np.allclose(other.replicates, every.replicates)


@pytest.mark.parametrize("shared", [0, 100])
def test_a_correlation_near_0_or_1_lies_in_its_interval(shared):
    first, second = (rd.simulate_hpca("2d", [8], n_points=8, seed=n).power for n in (0, 1))
    power = shared * first + xr.concat([second, -second], "condition")
    ends = HybridPCA(max_components=2).fit(power).icc(n_resamples=19)
    assert 0 <= ends.low <= ends.icc <= ends.high <= 1
    assert abs(ends.icc - bool(shared)) < 0.05


def test_the_interval_of_the_correlation_keeps_its_level_with_five_subjects():
    powers = (rd.simulate_hpca("multilevel", 5, n_points=10, seed=n).power for n in range(12))
    ends = xr.concat([HybridPCA().fit(power).icc(n_resamples=19) for power in powers], "draw")
    assert ((ends.low < 2 / 3) & (ends.high > 2 / 3)).mean() >= 0.9


def test_the_interval_of_the_correlation_holds_the_truth_and_narrows():
    small, large = (
        HybridPCA().fit(rd.simulate_hpca("multilevel", n, n_points=12).power).icc(n_resamples=59)
        for n in (15, 120)
    )
    for result in small, large:
        assert ((result.low < 2 / 3) & (result.high > 2 / 3)).all()
    assert ((large.high - large.low) < 0.6 * (small.high - small.low)).all()
