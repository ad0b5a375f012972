"""Finding the rank, and the filters and features that follow."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyriemann.spatialfilters import CSP

import riemdask as rd
from tests.meeg.simulated import NAMES, raw, save

REFERENCE = np.load(Path(__file__).parents[1] / "reference" / "alignment.npz")


def bank(*sources, **options):
    return rd.FilterBank().transform(rd.meeg.open_recordings(sources, **options))


def test_a_maxwell_filtered_file(data):
    path = data / "meeg_formats/fif/sample_audvis_trunc_regIn_raw_sss.fif"
    assert rd.ReduceRank().fit(bank(path)).ranks_ == {"meg": 65, "eeg": 59}
    assert rd.ReduceRank().fit(bank(path, channels="meg")).rank_ == 65


@pytest.mark.parametrize("suffix", ["fif", "edf"])
def test_an_average_reference_is_seen_through_the_rounding_of_a_file(tmp_path, suffix):
    made = raw().set_eeg_reference("average", verbose="error")
    assert rd.ReduceRank().fit(bank(save(made, tmp_path / f"a.{suffix}"))).rank_ == 10


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("unit", [1e-13, 1, 1e6])
def test_a_lost_rank_is_named_and_mended_in_any_unit(dtype, unit):
    signals = np.random.default_rng(0).standard_normal((30, 8, 200))
    signals -= signals.mean(axis=1, keepdims=True)
    matrices = (rd.Covariance().transform(signals) * unit**2).astype(dtype)
    with pytest.raises(rd.InputError, match=r"rank 7 of 8.*ReduceRank"):
        rd.TangentSpace().fit(matrices)
    reduced, expected = (
        rd.ReduceRank().fit_transform(x) for x in (matrices, rd.Covariance().transform(signals))
    )
    assert_allclose(rd.distance(reduced, reduced[0]), rd.distance(expected, expected[0]), atol=1e-5)


def test_kinds_of_channel_keep_their_rank_and_their_scaling_is_saved(tmp_path):
    kinds = ["mag"] * 3 + ["grad"] * 4 + ["eeg"] * 4
    made = raw(kinds=kinds)
    made._data *= np.array([1e-8] * 3 + [1e-6] * 4 + [1] * 4)[:, None]
    windows = rd.meeg.open_recordings(made).windows(4)
    matrices = rd.FilterBank((8, 30)).transform(windows)
    rd.save_model(rd.ReduceRank().fit(matrices), tmp_path / "model")
    reduced = rd.load_model(tmp_path / "model").transform(matrices)
    assert reduced.channel.values.tolist() == NAMES
    assert np.linalg.cond(reduced).max() < 1000
    with pytest.raises(rd.InputError, match="would drown"):
        rd.FilterBank(method="oas").transform(windows)


def test_a_band_with_few_degrees_of_freedom_is_shrunk_more():
    windows = rd.meeg.open_recordings(raw()).windows(2)
    reduced = rd.ReduceRank().fit_transform(rd.FilterBank([(0.1, 1), (8, 30)]).transform(windows))
    usual = rd.FilterBank([(0.1, 1), (8, 30)], "oas").transform(windows)
    ours, theirs = np.linalg.cond(reduced), np.linalg.cond(usual)
    assert (ours[:, 0] < theirs[:, 0] / 10).all()
    assert_allclose(ours[:, 1], theirs[:, 1])


def test_subjects_with_subspaces_of_their_own():
    factors = np.random.default_rng(0).standard_normal((40, 12, 5))
    matrices = factors @ factors.mT
    assert rd.ReduceRank().fit(matrices).rank_ == 5

    space = rd.LowRankWasserstein(5)
    vectors = space.log(matrices, matrices[0])
    cross = np.linalg.svd(factors.mT @ factors[0], compute_uv=False).sum(axis=1)
    squares = (factors**2).sum(axis=(1, 2))
    assert_allclose((vectors**2).sum(axis=(1, 2)), squares + squares[0] - 2 * cross, atol=1e-9)
    near = (factors[0] + 0.2 * factors) @ (factors[0] + 0.2 * factors).mT
    assert_allclose(rd.TangentSpace(space).fit_transform(near).mean(axis=0), 0, atol=1e-7)


def test_spoc_gives_the_reference_filters():
    filters = rd.SPoC().fit(REFERENCE["C_source"], REFERENCE["y"]).filters_[0]
    signs = np.sign(np.vecdot(filters, REFERENCE["spoc_filters"]))[:, None]
    assert_allclose(filters * signs, REFERENCE["spoc_filters"], atol=1e-6)


def test_csp_gives_the_features_of_pyriemann(motor_imagery):
    matrices, labels = motor_imagery.values, motor_imagery.label.values
    ours, theirs = (csp.fit_transform(matrices, labels) for csp in (rd.CSP(6), CSP(6)))
    assert_allclose(ours - ours.mean(axis=0), theirs - theirs.mean(axis=0), atol=1e-8)


def test_a_filter_bank_is_one_point_with_a_mean_per_band():
    cohort = rd.simulate_cohort(40, 4, n_bands=3).compute()
    tangent = rd.TangentSpace().fit(cohort)
    expected = np.hstack([rd.TangentSpace().fit_transform(cohort.values[:, k]) for k in range(3)])
    assert_allclose(tangent.transform(cohort.chunk(item=7)[:, ::-1]), expected, atol=1e-7)
    restored = tangent.inverse_transform(tangent.transform(cohort))
    assert_allclose(restored.transpose(*cohort.dims), cohort)
    squares = sum(
        rd.NearestCentroid().fit(band, cohort.site).transform(band) ** 2
        for band in cohort.values.swapaxes(0, 1)
    )
    assert_allclose(rd.NearestCentroid().fit(cohort, cohort.site).transform(cohort) ** 2, squares)
    with pytest.raises(rd.InputError, match="lacks band2"):
        tangent.transform(cohort[:, :2])
