import numpy as np
import pytest

import riemdask as rd
from riemdask.datasets.radar import coherency_matrices


def test_polygons_label_every_pixel_as_the_truth_does(region):
    samples = rd.extract_samples(region.cube, region.polygons(), label="label")
    codes = region.truth.compute().sel(x=samples.x, y=samples.y)
    assert len(samples) == region.truth.size
    assert (samples.label == np.array(region.truth.classes)[codes]).all()
    assert len(np.unique(samples.group)) == len(np.unique(region.fields))


def test_radar_pixels_do_not_depend_on_tiles_or_extent():
    whole, tiled = rd.simulate_radar((40, 50)), rd.simulate_radar((60, 70), tile=16)
    np.testing.assert_array_equal(whole.cube, tiled.cube[..., :40, :50])


@pytest.mark.parametrize("looks", [1, 4])
def test_radar_pixels_are_wishart_samples_of_their_cover(looks):
    cube, truth, fields = (part.compute() for part in rd.simulate_radar((128, 128), n_looks=looks))
    pixels = cube.values[0].reshape(9, -1).T[..., None]
    matrices = rd.Multilook().fit_transform(pixels)
    for code, expected in enumerate(coherency_matrices()):
        mean = matrices[truth.values.ravel() == code].mean(axis=0)
        assert rd.distance(mean / np.trace(mean), expected / np.trace(expected)) < 0.15
    power = cube.sel(band="T11").to_series()
    relative = power / power.groupby(fields.values.ravel()).transform("mean")
    assert 1 / relative.var() == pytest.approx(looks, rel=0.05)


@pytest.mark.parametrize(("effect", "differing"), [(0.6, [6, 7, 8]), (0, [])])
def test_the_groups_respond_differently_in_the_posterior_regions_only(effect, differing):
    power = rd.simulate_eeg_power(2000, effect=effect).sel(frequency=10)
    drop = (power.sel(condition="rest") - power.sel(condition="task")).groupby("group").mean()
    gap = (drop.sel(group="controls") - drop.sel(group="patients")).values
    assert np.flatnonzero(abs(gap) > 0.05).tolist() == differing
    assert all("posterior" in name for name in power.region.values[differing])


def test_each_site_recruits_its_own_ages():
    ages = rd.simulate_cohort(400, n_sites=2, age_ranges=[(20, 30), (60, 80)]).age.groupby("site")
    np.testing.assert_allclose([ages.min(), ages.max()], [[20, 60], [30, 80]], atol=0.5)
    with pytest.raises(rd.InputError, match="one for each site"):
        rd.simulate_cohort(n_sites=3, age_ranges=[(20, 30), (60, 80)])


@pytest.mark.parametrize(
    "call",
    [
        lambda: rd.simulate_radar((0, 5)),
        lambda: rd.simulate_radar(n_looks=0),
        lambda: rd.simulate_crops((5, -1)),
        lambda: rd.simulate_eeg_power(0),
    ],
)
def test_impossible_sizes_are_refused(call):
    with pytest.raises(rd.InputError, match="Simulate"):
        call()
