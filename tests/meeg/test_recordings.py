"""Opening and cutting cohorts."""

import shutil
import sys

import hdf5storage
import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riemdask as rd
from tests.helpers import no_compute
from tests.meeg.simulated import NAMES, raw, save

open_recordings = rd.meeg.open_recordings


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("bdf/test.bdf", 64),
        ("bdf/test_bdf_stim_channel.bdf", 3),
        ("brainvision/test.vhdr", 26),
        ("brainvision/test_old_layout_latin1_software_filter.vhdr", 24),
        ("eeglab/test_raw.set", 32),
        ("eeglab/test_epochs_onefile.set", 2),
        ("fif/S001R06-epo.fif", 64),
        ("fif/sample_audvis_trunc_regIn_raw_sss.fif", 366),
        ("fif/test_ctf_comp_raw.fif", 274),
        ("tiny_bids", 64),
    ],
)
def test_every_format_gives_features(data, name, channels):
    study = open_recordings(data / "meeg_formats" / name)
    matrices = rd.ReduceRank().fit_transform(rd.FilterBank([(4, 12), (12, 24)]).transform(study))
    assert len(study.channels) == channels
    assert (np.linalg.eigvalsh(matrices) > 0).all()


def test_a_table_of_samples_and_a_band_past_the_rate_are_named(data):
    with pytest.raises(rd.InputError, match="no units, kinds of channel or sampling rate"):
        open_recordings(next((data / "meeg_formats/muse_csv").iterdir()))
    slow = open_recordings(data / "meeg_formats/eeglab/test_epochs_onefile.set")
    with pytest.raises(rd.InputError, match=r"onefile\.set is sampled at 50 Hz"):
        rd.FilterBank().transform(slow)


def test_bids_gives_its_participants_and_events(data):
    study = open_recordings(data / "meeg_formats/tiny_bids")
    row = study.table.iloc[0]
    assert list(row[["subject", "session", "task", "age", "sex"]]) == [
        "sub-01",
        "eeg",
        "rest",
        29,
        "F",
    ]
    assert study.trials("show_stimulus", 0, 1).onset.tolist() == [0.2]


def test_two_bids_trees_are_two_sites(data, tmp_path):
    for site in "oslo", "bern":
        shutil.copytree(data / "meeg_formats/tiny_bids", tmp_path / site)
    assert open_recordings(tmp_path).subject.tolist() == ["bern/sub-01", "oslo/sub-01"]


def test_the_heart_and_the_ears_are_not_the_brain(data):
    folder = data / "mental_arithmetic"
    study = open_recordings(folder / "Subject0[01]*", table=folder / "subject-info.csv")
    assert (len(study.channels), study.channels[0]) == (19, "Fp1")
    assert study.table[["subject", "session", "count_quality"]].values.tolist() == [
        ["Subject00", "1", 0],
        ["Subject00", "2", 0],
        ["Subject01", "1", 1],
        ["Subject01", "2", 1],
    ]


def test_epochs_and_triggers_are_those_of_mne(data):
    path = data / "meeg_formats/fif/S001R06-epo.fif"
    epochs = mne.read_epochs(path, verbose="error")
    for source in path, epochs:
        trials = open_recordings(source).trials()
        assert_array_equal(trials.signals(), epochs.get_data())
        assert [epochs.event_id[name] for name in trials.label] == epochs.events[:, 2].tolist()
    path = data / "meeg_formats/bdf/test_bdf_stim_channel.bdf"
    events = mne.find_events(mne.io.read_raw(path, verbose="error"), verbose="error")
    trials = open_recordings(path).trials({1: "go"}, 0, 0.1)
    assert_allclose(trials.onset * 500, events[events[:, 2] == 1, 0])
    assert set(trials.label) == {"go"}


def test_matlab_7_3(data, tmp_path):
    source = data / "meeg_formats/eeglab/test_raw.set"
    shutil.copy(source.with_suffix(".fdt"), tmp_path)
    header = {"nbchan": 32.0, "trials": 1.0, "pnts": 30504.0, "srate": 128.0, "xmin": 0.0}
    header |= {"data": "test_raw.fdt", "chanlocs": np.zeros((0, 0)), "event": np.zeros((0, 0))}
    hdf5storage.savemat(str(tmp_path / "test_raw.set"), {"EEG": header}, appendmat=False)
    ours, theirs = (open_recordings(p).signals().values for p in (tmp_path, source))
    assert_array_equal(ours, theirs)


def test_opening_reads_no_signal(tmp_path, monkeypatch):
    for n in range(3):
        save(raw(n), tmp_path / f"s{n}.edf")
    monkeypatch.delattr(mne.io.BaseRaw, "get_data")
    with no_compute():
        matrices = rd.FilterBank().transform(open_recordings(tmp_path).windows(2))
    assert matrices.shape == (30, 7, 11, 11)


def test_channels_are_matched_whatever_their_order_and_spelling():
    first = raw(names=[*NAMES, "T7"])
    second = first.copy().reorder_channels(first.ch_names[::-1]).rename_channels({"T7": "T3"})
    second.rename_channels(lambda name: f"EEG {name.upper()}-REF")
    signals = open_recordings([first, second]).signals().values
    assert_array_equal(signals[0], signals[1])


def test_a_missing_channel_is_named_with_its_file(tmp_path):
    save(raw(), tmp_path / "a.fif")
    save(raw().drop_channels("Cz"), tmp_path / "b.fif")
    with pytest.raises(rd.InputError, match=r"b\.fif lacks Cz.*shared"):
        open_recordings(tmp_path)
    assert open_recordings(tmp_path, channels="shared").channels == [n for n in NAMES if n != "Cz"]


def test_bad_channels_are_interpolated_as_by_mne_or_dropped():
    made = raw()
    made.info["bads"], made._data[5] = ["Cz"], np.nan
    expected = made.copy().set_montage("colin27_1005")
    expected._data[5] = 0
    expected.interpolate_bads(origin=(0, 0, 0.04), verbose="error")
    assert_allclose(open_recordings(made).signals()[0], expected.get_data())
    assert "Cz" not in open_recordings([made, raw()], bads="drop").channels
    made.rename_channels(lambda name: f"E{NAMES.index(name)}")
    with pytest.raises(rd.InputError, match=r"marks E5 as bad.*drop"):
        open_recordings(made).signals().compute()


def test_bad_segments_and_cuts_take_out_their_windows():
    made = raw(notes=[(4.5, 1, "BAD_blink"), (11, 0, "boundary"), (14, 0, "EDGE boundary")])
    study = open_recordings(made)
    assert study.windows(2).segment.tolist() == [0, 1, 3, 4, 6, 7, 8, 9]
    with pytest.warns(rd.BadItemsWarning, match="2 of 10"):
        signals = study.windows(2, keep_rejected=True).signals().compute()
    assert np.flatnonzero(signals.status).tolist() == [2, 5]
    assert np.isnan(signals[2]).all()


def test_a_cropped_recording_keeps_its_events():
    made = raw(notes=[(8, 0, "go"), (19.5, 0, "go")])
    trials = open_recordings(made.copy().crop(5)).trials("GO", -1, 1)
    assert_array_equal(trials.signals(), made.get_data()[None, :, 700:900])
    with pytest.raises(rd.InputError, match=r"the event 'stop'\. Choose among go"):
        open_recordings(made).trials(["go", "stop"], 0, 1)


def test_any_order_of_items():
    windows = open_recordings([raw(0), raw(1)]).windows(5)
    order = [6, 0, 7, 3, 3]
    assert_array_equal(windows[order].signals(), windows.signals().values[order])


@pytest.mark.parametrize(
    ("paths", "pattern", "subjects"),
    [
        (["S001R06", "S001R10", "S002R06"], None, ["S001", "S001", "S002"]),
        (["sub1/s1", "sub1/s2", "sub2/s1"], None, ["sub1", "sub1", "sub2"]),
        (["sub-a_ses-1_raw", "sub-a_ses-2_raw"], None, ["sub-a", "sub-a"]),
        (["aaaaaaav_s004_t000", "aaaaaaav_s005_t001"], None, ["aaaaaaav", "aaaaaaav"]),
        (["ann", "bob"], None, ["ann", "bob"]),
        (["ann/rest", "bob/rest"], "{subject}/*", ["ann", "bob"]),
        (["x/s1_open", "y/s1_open"], "{site}/{subject}_{eyes}", ["x/s1", "y/s1"]),
    ],
)
def test_subjects_follow_from_paths(tmp_path, paths, pattern, subjects):
    for path in paths:
        save(raw(seconds=1), tmp_path / f"{path}.fif")
    assert open_recordings(tmp_path, pattern=pattern).subject.tolist() == subjects


def test_files_of_one_name_need_a_pattern(tmp_path):
    for folder in "ann", "bob":
        save(raw(seconds=1), tmp_path / folder / "rest.fif")
    with pytest.raises(rd.InputError, match=r"Several folders hold a rest\.fif"):
        open_recordings(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "subject,age,group\nsub-01,20.5,control\nsub-02,,patient\n",
        "Our study\n\nParticipant ID;AGE;Group\n2;n/a;patient\n\n1;20,5;control\n1;20,5;control\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    study = open_recordings({"sub-01": raw(0), "sub-02": raw(1)}, table=tmp_path / "table.csv")
    assert_array_equal(study.age, [20.5, np.nan])
    assert study.group.tolist() == ["control", "patient"]


def test_a_table_that_does_not_fit_is_named():
    sources = {"s1": raw(0), "s2": raw(1)}
    with pytest.raises(rd.InputError, match="no row for s1, s2; it lists ann"):
        open_recordings(sources, table=pd.DataFrame({"subject": ["ann"], "age": [3]}))
    with pytest.raises(rd.InputError, match="listed twice"):
        open_recordings(sources, table=pd.DataFrame({"subject": [1, 1, 2], "age": [3, 4, 5]}))
    with pytest.warns(UserWarning, match="no row for s2"):
        open_recordings(sources, table=pd.DataFrame({"subject": [1], "age": [3]}))


def test_damaged_files_are_named(tmp_path):
    path = save(raw(), tmp_path / "a.edf")
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.warns(UserWarning, match=r"a\.edf is cut short: it holds 1\d s of the 20"):
        open_recordings(path)
    path.write_bytes(b"not a recording")
    with pytest.raises(rd.InputError, match=r"Cannot read .*a\.edf"):
        open_recordings(path)


@pytest.mark.parametrize("naming", ["neuromag", "bids"])
def test_the_parts_of_split_epochs_are_read_once(tmp_path, naming):
    epochs = mne.make_fixed_length_epochs(raw(seconds=600), 2.0, preload=True, verbose="error")
    epochs.save(tmp_path / "sub-01_epo.fif", "2MB", split_naming=naming, verbose="error")
    assert len(list(tmp_path.iterdir())) > 1
    assert len(open_recordings(tmp_path).trials()) == len(epochs)


def test_linked_folders_are_followed_once(tmp_path):
    save(raw(seconds=1), tmp_path / "disk" / "sub1" / "rest.fif")
    save(raw(seconds=1), tmp_path / "study" / "sub2" / "rest.fif")
    (tmp_path / "study" / "sub1").symlink_to(tmp_path / "disk" / "sub1")
    (tmp_path / "study" / "sub2" / "up").symlink_to(tmp_path / "study")
    assert open_recordings(tmp_path / "study").subject.tolist() == ["sub1", "sub2"]


def test_namesakes_in_two_folders_are_never_one_subject(tmp_path):
    for site in "oslo", "paris":
        save(raw(seconds=1), tmp_path / site / "bids" / "sub-01" / "sub-01_raw.fif")
    with pytest.raises(rd.InputError, match="Several folders hold"):
        open_recordings(tmp_path)
    for site in "oslo", "paris":
        (tmp_path / site / "bids" / "dataset_description.json").write_text("{}")
    assert open_recordings(tmp_path).subject.tolist() == ["oslo/bids/sub-01", "paris/bids/sub-01"]


@pytest.mark.parametrize("names", ["01_rest 01_task", "rest_sub01 task_sub01", "S01_a s1_b"])
def test_one_number_under_two_names_is_pointed_out(tmp_path, names):
    for name in names.split():
        save(raw(seconds=1), tmp_path / f"{name}.fif")
    with pytest.warns(UserWarning, match="taken as two subjects"):
        open_recordings(tmp_path)


def test_a_stage_of_processing_can_be_selected(tmp_path):
    for stage in "filt", "clean":
        save(raw(seconds=1), tmp_path / f"sub-01_proc-{stage}_raw.fif")
    assert open_recordings(tmp_path, select={"proc": "clean"}).proc.tolist() == ["clean"]


def test_a_site_without_ages_leaves_the_others_numbers(tmp_path):
    for site, age in ("oslo", "31"), ("paris", "n/a"):
        save(raw(seconds=1), tmp_path / site / "sub-01" / "sub-01_raw.fif")
        (tmp_path / site / "dataset_description.json").write_text("{}")
        (tmp_path / site / "participants.tsv").write_text(f"participant_id\tage\nsub-01\t{age}\n")
    assert_array_equal(open_recordings(tmp_path).age, [31, np.nan])


def test_a_table_erases_neither_sessions_nor_sites_nor_its_labels(tmp_path):
    for name in "x/s1_a", "x/s1_b", "y/s1_a":
        save(raw(seconds=2, notes=[(0, 0, "go")]), tmp_path / f"{name}.fif")
    options = {"sources": tmp_path, "pattern": "{site}/{subject}_{session}"}
    table = pd.DataFrame({"subject": [1], "site": "x", "session": "a", "label": "patient"})
    with pytest.warns(UserWarning, match="no row for s1"):
        trials = open_recordings(**options, table=table).trials("go", 0, 1)
    assert trials.subject.tolist() == ["x/s1", "x/s1", "y/s1"]
    assert trials.session.tolist() == ["a", "b", "a"]
    assert trials.subject_label.tolist() == ["patient", "patient", ""]
    with pytest.warns(UserWarning, match="Several sites have a s1"):
        open_recordings(**options, table=table.drop(columns="site"))


def test_a_format_that_needs_another_library_names_it(tmp_path, monkeypatch):
    hdf5storage.savemat(str(tmp_path / "a.set"), {"data": np.ones((2, 9))}, appendmat=False)
    (tmp_path / "b.mff").mkdir()
    for name, library in ("a.set", "pymatreader"), ("b.mff", "mffpy"):
        monkeypatch.setitem(sys.modules, library, None)
        with pytest.raises(rd.InputError, match=rf"-m pip install {library}$"):
            rd.meeg.open_recordings(tmp_path / name)
