import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import periodogram
from scipy.signal.windows import hann

import riemdask as rd
from riemdask.hpca import log_power, scalp_regions
from riemdask.hpca.spectra import PrincipalPower
from tests.helpers import no_compute, signals
from tests.hpca.recordings import CHANNELS, raw, write_cohort

SEGMENTS = signals(6, 8, 64) + 3


def principal(segments, smoothing=2):
    return PrincipalPower([range(segments.shape[1])], np.arange(1, 32), smoothing)(segments, 50)[
        :, 0
    ]


def cohort(*raws):
    return rd.meeg.open_recordings({f"s{n}": one for n, one in enumerate(raws)})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    write_cohort(folder := tmp_path_factory.mktemp("study"), ["a", "b", "a", "b"])
    return rd.meeg.open_recordings(folder, table=folder / "groups.csv")


def test_without_smoothing_it_is_the_mean_periodogram():
    expected = periodogram(SEGMENTS, 50, "hann")[1][..., 1:-1].mean(axis=1)
    assert_allclose(principal(SEGMENTS, 0), expected, rtol=1e-12)


@pytest.mark.parametrize("count", [3, 8])
def test_copies_and_signs_of_electrodes_change_nothing(count):
    assert_allclose(principal(SEGMENTS[:, [0] * count]), principal(SEGMENTS[:, :1]), rtol=1e-12)
    flipped = SEGMENTS[:, :count] * (-1) ** np.arange(count)[:, None]
    assert_allclose(principal(flipped), principal(SEGMENTS[:, :count]), rtol=1e-12)


@pytest.mark.parametrize("count", [2, 8])
def test_it_is_the_largest_eigenvalue_of_the_smoothed_spectral_matrix(count):
    segment, taper = SEGMENTS[0, :count], hann(64, sym=False)
    spectra = np.fft.rfft((segment - segment.mean(axis=1, keepdims=True)) * taper)
    for k, found in enumerate(principal(segment[None])[0], 1):
        near = {k + j: 0.5 if abs(j) == 2 else 1 for j in range(-2, 3) if 0 < k + j < 32}
        products = [np.outer(spectra[:, n], spectra[:, n].conj()) for n in near]
        matrix = np.average(products, 0, list(near.values())) * 2 / (50 * taper @ taper)
        assert found == pytest.approx(np.linalg.eigvalsh(matrix)[-1] / count, rel=1e-12)


def test_default_regions():
    regions = scalp_regions(
        ["EEG FP1-REF", "F1", "Fpz", "AF8", "T3", "Cz..", "TP8", "T5", "Oz", "O2", "A1"]
    )
    assert list(regions.values()) == [
        *(["EEG FP1-REF"], ["F1", "Fpz"], ["AF8"]),
        *(["T3"], ["Cz.."], ["TP8"]),
        *(["T5"], ["Oz"], ["O2"]),
    ]
    with pytest.warns(rd.BadItemsWarning, match="no electrode are left out: middle frontal"):
        assert len(scalp_regions(["TP9", "AF7", "AF8", "TP10"])) == 4
    with pytest.raises(rd.InputError, match="Most channels have no 10-20"):
        scalp_regions([f"{row}{n}" for row in "ABCD" for n in range(1, 33)])


def test_a_cohort_is_lazy_and_labelled(study):
    with no_compute():
        power = log_power(study, group="Diagnosis")
    assert power.sizes == {
        "subject": 4,
        "condition": 2,
        "region": 9,
        "frequency": 40,
        "segment": 10,
    }
    assert (list(power.group), list(power.condition)) == (list("abab"), ["rest", "task"])
    assert power.electrodes[0] == "Fp1,F3" and power.frequency.units == "Hz"
    samples = raw([2, 1], 10, task=True).get_data("Pz")[0, 300:400].astype(np.float32) * 1e6
    found = log_power(study, smoothing=0).sel(subject="sub-02", condition="task", segment=3)
    assert_allclose(found[7], np.log(periodogram(samples, 100, "hann")[1][1:41]), atol=1e-4)


def test_averages_and_relative_power(study):
    each, mean = log_power(study, n_segments=99), log_power(study, average=True)
    assert_allclose(mean, np.log(np.exp(each).mean("segment")))
    assert_array_equal(mean.n_segments, [[12, 10]] * 4)
    assert_allclose(np.exp(log_power(study, relative=True)).integrate("frequency"), 1)
    joined = log_power(study, condition=None)
    assert_allclose(joined[..., 12:], each.sel(condition="task")[..., :10])


def test_new_subjects_need_the_power_of_the_fit(study):
    model = rd.hpca.HybridPCA(max_components=1).fit(log_power(study, average=True))
    with pytest.raises(rd.InputError, match="relative_power = 1, and the model 0"):
        model.transform(log_power(study, average=True, relative=True))


def test_bad_flat_and_absent_segments_stay_missing():
    marked, padded, faint = raw(0), raw(1), raw(2, 9, rate=250)
    marked.set_annotations(mne.Annotations([2.5], [1], ["BAD_blink"]))
    padded[:, 1000:] = 3e-6
    padded[0, 50] = np.nan
    faint[CHANNELS.index("Cz"), 250:500] = 0.01 * faint.get_data("Cz", 250, 500)
    power = log_power(cohort(marked, padded, faint)).compute()
    missing = [np.flatnonzero(row).tolist() for row in power.isnull().all(["region", "frequency"])]
    assert missing == [[2, 3], [0, 10, 11], [1, 9, 10, 11]]
    assert_array_equal(
        power.notnull().sum("segment").min(["region", "frequency"]), power.n_segments
    )


def test_a_recording_with_a_dead_region_is_named():
    dead = raw(1)
    dead[CHANNELS.index("Cz"), :] = 0
    with pytest.warns(rd.BadItemsWarning, match="of Recording 1 .* constant signal"):
        assert list(log_power(cohort(raw(0), dead), average=True).n_segments.values) == [12, 0]


def test_trials_are_segments_and_their_events_conditions():
    raws = [
        raw(n).set_annotations(mne.Annotations(range(10), 0, ["go", "stop"] * 5)) for n in (0, 1)
    ]
    trials = log_power(cohort(*raws).trials(start=0, stop=1))
    assert (list(trials.condition), list(trials.segment)) == (["go", "stop"], [1, 2, 3, 4, 5])
    assert_allclose(trials[:, 1], log_power(cohort(*raws))[..., 1:10:2])


def test_a_subject_without_a_group_is_left_out():
    table = pd.DataFrame({"subject": ["s0", "s1", "s2"], "group": [1, np.nan, 0]})
    recordings = rd.meeg.open_recordings({f"s{n}": raw(n) for n in range(3)}, table=table)
    with pytest.warns(rd.BadItemsWarning, match="no value of group, these are left out: s1"):
        assert log_power(recordings).group.values.astype(str).tolist() == ["1", "0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": {"front": []}}, "Region front has no electrode"),
        ({"regions": {"front": ["Fz", "AFz"]}}, "Region front has AFz, which the recordings lack"),
        ({"band": (1, 50)}, "sampled at 100 Hz. End the band below 50"),
        ({"band": (8.2, 8.9)}, "0 frequencies"),
        ({"group": "age"}, "no 'age' for the group"),
        ({"group": "task"}, "several values of task"),
        ({"condition": "diagnosis"}, "No subject has two values of diagnosis"),
        ({"smoothing": -1}, "smoothing must be"),
    ],
)
def test_the_cause_is_named(study, options, message):
    with pytest.raises(rd.InputError, match=message):
        log_power(study, **options)


def test_mental_arithmetic_differs_from_rest(data):
    folder = data / "mental_arithmetic"
    recordings = rd.meeg.open_recordings(folder, table=folder / "subject-info.csv")
    power = log_power(recordings, group="Count quality", average=True).compute()
    assert power.sizes == {"subject": 12, "condition": 2, "region": 9, "frequency": 40}
    assert (power.n_segments.sel(condition="2") < 62).all()  # The files end in flat padding.
    assert (rd.hpca.HybridPCA().fit(power).test().p_adjusted > 0.05).all()
    changes = rd.hpca.HybridPCA().fit(power.drop_vars("group")).test("condition")
    assert (changes.p_adjusted.sel(region=["left posterior", "right posterior"]) < 0.05).all()
