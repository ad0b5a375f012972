import numpy as np
import pytest
from numpy.testing import assert_allclose

import riemdask as rd
from tests.helpers import signals


def by_the_formula(item, positions, mean, deviation, weight):
    valid = np.isfinite(item).all(axis=0)
    x = (item[:, valid] - mean[:, None]) / deviation[:, None]
    k = np.arange(12)
    basis = np.where(k == 0, 1, 2**0.5)[:, None] * np.cos(np.pi * np.outer(k, positions[valid]))
    gram = basis @ basis.T / valid.sum() + 0.1 * np.diag((k / 6) ** 2)
    slopes = x @ basis.T / valid.sum() @ np.linalg.inv(gram)
    residuals = x - slopes @ basis
    scatter = residuals @ residuals.T / valid.sum() + 0.01 * np.eye(len(x))
    return np.block([[np.eye(12), slopes.T], [slopes, weight * scatter + slopes @ slopes.T]])


def series(start="2020-09-14", count=23, items=40):
    dates = np.datetime64(start) + 16 * np.arange(count)
    return rd.as_items(signals(items, 3, count) + 4, dates=dates)


@pytest.mark.parametrize("weight", [1, 0.16])
def test_follows_the_formula_with_missing_dates(weight):
    items = 100 * signals(40, 5, 30) + 500
    items[:, 2][np.random.default_rng(0).random((40, 30)) < 0.2] = np.nan
    observed = items.mT[np.isfinite(items).all(axis=1)]
    standard = (np.arange(30) + 0.5) / 30, observed.mean(axis=0), observed.std(axis=0)
    expected = [by_the_formula(item, *standard, weight) for item in items]
    assert_allclose(
        rd.SeasonalCovariance(residual_weight=weight).fit_transform(items), expected, atol=1e-12
    )


def test_an_absent_scene_equals_a_masked_one_in_any_order():
    items = series()
    step, kept = rd.SeasonalCovariance().fit(items), [22, 1, 2, 3, 5, 6, 8, 10, 11, 13, 15, 17, 19]
    masked = items.where(items["sample"].isin(kept))
    assert_allclose(step.transform(items.isel(sample=kept)), step.transform(masked), atol=1e-12)


@pytest.mark.parametrize("season", [None, ("09-01", "08-31")])
def test_the_year_does_not_matter(season):
    step = rd.SeasonalCovariance(season).fit(series())
    assert_allclose(step.transform(series("2004-09-14")), step.transform(series()), atol=0.01)


def test_dates_outside_the_season_are_left_out():
    year = series("2021-01-01")
    summer = year.isel(sample=slice(8, 16))
    step = rd.SeasonalCovariance().fit(summer)
    assert_allclose(step.transform(year), step.transform(summer), atol=1e-12)


def test_a_season_may_be_longer_than_a_year(rondonia):
    season = rd.SeasonalCovariance().fit(rondonia).season_
    assert_allclose(season.positions(rondonia.time.values), (np.arange(25) + 0.5) / 25, atol=0.01)


def test_samples_of_many_years_share_one_season(mato_grosso):
    positions = rd.SeasonalCovariance().fit(mato_grosso).season_.positions(mato_grosso.date.values)
    assert abs(positions - (np.arange(23) + 0.5) / 23).max() < 0.01


@pytest.mark.parametrize(
    ("other", "message"),
    [(series(count=11), "miss 4.% of the season"), (series(count=46), "several seasons")],
)
def test_other_seasons_are_refused(other, message):
    with pytest.raises(rd.InputError, match=message):
        rd.SeasonalCovariance().fit(series()).transform(other)


def test_items_that_cannot_be_judged_get_a_status():
    items = series()
    step = rd.SeasonalCovariance().fit(items)
    items[0], items[1, :, 10:], items[2], items[3] = np.nan, np.nan, items[2] * 1e4, items[3] / 1e4
    with pytest.warns(rd.BadItemsWarning):
        status = step.transform(items).status.values
    expected = ["NO_DATA", "SEASON_GAP", "WRONG_SCALE", "WRONG_SCALE", "OK"]
    assert [rd.Status(code).name for code in status[:5]] == expected
