"""Filter banks and cross-spectra, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import csd
from sklearn.covariance import oas

import riemdask as rd
from riemdask.meeg import signal
from tests.meeg.simulated import assert_close, filtered, raw

open_recordings = rd.meeg.open_recordings
BANDS = [(0.1, 1), (8, 30)]


@pytest.mark.parametrize("piece", [2**23, 3000, 700])
def test_equals_filtering_the_whole_file_whatever_the_pieces(piece, monkeypatch):
    monkeypatch.setattr(signal, "PIECE_VALUES", piece)
    raws = [raw(0), raw(1, seconds=7.3, rate=256)]
    study, bank = open_recordings(dict(enumerate(raws))), rd.FilterBank(BANDS)
    whole, windows = bank.transform(study).values, bank.transform(study.windows(2, 1.5)).compute()
    for n, made in enumerate(raws):
        rate = int(made.info["sfreq"])
        own = windows[windows.subject == str(n)]
        starts = np.rint(own.onset.values * rate).astype(int)
        for k, band in enumerate(BANDS):
            values = filtered(made.get_data(), band, rate)
            assert_close(whole[n, k], np.cov(values, bias=True))
            assert_close(
                own[:, k], [np.cov(values[:, s : s + 2 * rate], bias=True) for s in starts]
            )


def test_trials_of_an_array_with_shrinkage():
    trials = raw().get_data().reshape(11, 4, 500).transpose(1, 0, 2)
    expected = [oas(trial.T)[0] for trial in filtered(trials, (8, 30), 100)]
    assert_close(rd.FilterBank((8, 30), "oas", rate=100).transform(trials)[:, 0], expected)
    with pytest.raises(rd.InputError, match="no sampling rate"):
        rd.FilterBank().transform(trials)


@pytest.mark.parametrize("estimator", [rd.FilterBank(BANDS), rd.CrossSpectra()])
def test_what_a_bad_segment_holds_changes_nothing(estimator):
    clean = raw(notes=[(8, 2, "bad")])
    spoilt, unmarked = clean.copy(), raw()
    spoilt._data[:, 800:1000], unmarked._data[3, 800:1000] = 1.0, np.nan
    matrices = estimator.transform(open_recordings([clean, spoilt, unmarked])).values
    assert_array_equal(matrices[0], matrices[1])
    assert_array_equal(matrices[0], matrices[2])


def test_flat_and_missing_windows_get_a_status():
    made = raw()
    made._data[:, 1600:], made._data[0, 250] = 0, np.nan
    with pytest.warns(rd.BadItemsWarning, match="3 of 10 items of Recording 0"):
        matrices = rd.FilterBank().transform(open_recordings(made).windows(2)).compute()
    assert matrices.status.values.tolist() == [0, 1, 0, 0, 0, 0, 0, 0, 4, 4]
    assert_array_equal(np.isnan(matrices).all(axis=(1, 2, 3)), matrices.status > 0)


def test_cross_spectra_are_those_of_welch():
    made = raw()
    values = made.get_data()
    frequencies, expected = csd(values[None], values[:, None], 100, nperseg=200)
    found = rd.CrossSpectra(1, 40, window=2).transform(open_recordings(made))[0]
    assert_array_equal(found.frequency, frequencies[2:81])
    assert_close(found, expected.transpose(2, 0, 1)[2:81])


def test_an_average_reference():
    made = raw()
    expected = made.copy().set_eeg_reference("average", verbose="error").get_data()
    assert_close(open_recordings(made, reference="average").signals()[0], expected)


def test_projectors_are_applied():
    made = raw().set_eeg_reference("average", projection=True, verbose="error")
    expected = made.copy().apply_proj(verbose="error").get_data(["Cz", "O1"])
    assert_close(open_recordings(made, channels="Cz, O1").signals()[0], expected)


def test_on_a_cluster(client):
    windows = open_recordings([raw(0), raw(1)]).windows(5)
    matrices = rd.FilterBank(BANDS).transform(windows)
    assert_array_equal(matrices.compute(), matrices.compute(scheduler="sync"))
