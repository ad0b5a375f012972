"""Stored cohorts."""

import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import riemdask as rd
from tests.meeg.simulated import raw, save

BANK = rd.FilterBank([(4, 8), (8, 30)])


def write(sources, path, bank=BANK, overwrite=False, **options):
    windows = rd.meeg.open_recordings(sources, **options).windows(5)
    return rd.meeg.write_cohort(windows, path, bank, overwrite=overwrite)


@pytest.fixture
def files(tmp_path):
    return [save(raw(n), tmp_path / "study" / f"s{n}.fif") for n in range(3)]


def test_a_rerun_adds_only_what_is_new(files, tmp_path):
    store, table = (
        tmp_path / "cohort.zarr",
        pd.DataFrame({"subject": [0, 1, 2], "age": [3, None, 5]}),
    )
    assert write(files[:2], store) == 2
    assert write(files, store, table=table) == 1
    assert write(files[2], store) == 0
    expected = BANK.transform(rd.meeg.open_recordings(files, table=table).windows(5))
    xr.testing.assert_equal(rd.meeg.open_cohort(store), expected)

    save(raw(7), files[2])
    os.utime(files[2], (1, 1))
    assert write(files, store) == 1
    expected = BANK.transform(rd.meeg.open_recordings(files, table=table).windows(5))
    xr.testing.assert_equal(rd.meeg.open_cohort(store), expected)
    assert len(list(store.iterdir())) == 4


def test_other_settings_and_namesakes_lose_nothing(files, tmp_path):
    store = tmp_path / "cohort.zarr"
    write(files, store)
    with pytest.raises(rd.InputError, match="other settings"):
        write(files, store, rd.FilterBank())
    with pytest.raises(rd.InputError, match="another recording of s0"):
        write(save(raw(9), tmp_path / "elsewhere" / "s0.fif"), store)
    with pytest.raises(rd.InputError, match="no cohort"):
        write(files, files[0].parent, overwrite=True)
    assert rd.meeg.open_cohort(store).shape == (12, 2, 11, 11)
    write(files[0], store, rd.CrossSpectra(), overwrite=True)
    assert rd.meeg.open_cohort(store).values.shape == (4, 40, 11, 11)


def test_two_bids_trees_added_in_turn_do_not_share_a_subject(tmp_path):
    for seed, tree in enumerate(["oslo", "bern"]):
        save(raw(seed), tmp_path / tree / "sub-01" / f"sub-01_task-{tree}_raw.fif")
        (tmp_path / tree / "dataset_description.json").write_text("{}")
    store = tmp_path / "cohort.zarr"
    write(tmp_path / "oslo", store)
    with pytest.raises(rd.InputError, match="sub-01 of another BIDS tree"):
        write(tmp_path / "bern", store)
    assert write([tmp_path / "oslo", tmp_path / "bern"], store) == 1
    assert set(rd.meeg.open_cohort(store).subject.values) == {"oslo/sub-01", "bern/sub-01"}


def test_a_failure_leaves_the_cohort_as_it_was(files, tmp_path):
    store = tmp_path / "cohort.zarr"
    write(files[0], store)
    windows, content = rd.meeg.open_recordings(files).windows(5), files[2].read_bytes()
    files[2].write_bytes(content[:500])
    with pytest.raises(rd.InputError, match=r"s2\.fif"):
        rd.meeg.write_cohort(windows, store, BANK)
    assert len(rd.meeg.open_cohort(store).values) == 4
    files[2].write_bytes(content)
    write(files, store)
    xr.testing.assert_equal(rd.meeg.open_cohort(store), BANK.transform(windows))


def test_bands_in_another_order_do_not_rename_the_stored_ones(files, tmp_path):
    write(files[0], tmp_path / "cohort.zarr")
    with pytest.raises(rd.InputError, match="other settings"):
        write(files[1], tmp_path / "cohort.zarr", rd.FilterBank([(8, 30), (4, 8)]))


def test_a_later_session_joins_its_subject(tmp_path):
    paths = [save(raw(), tmp_path / f"{name}.fif") for name in ("x/s1_a", "y/s1_a", "x/s1_b")]
    for some in paths[:2], paths[2:]:
        write(some, tmp_path / "cohort.zarr", pattern="{site}/{subject}_{session}")
    assert set(rd.meeg.open_cohort(tmp_path / "cohort.zarr").subject.values) == {"x/s1", "y/s1"}


def test_arguments_may_come_from_numpy(tmp_path):
    made = raw(notes=[(1, 0, "a"), (3, 0, "b")])
    study = rd.meeg.open_recordings(made, channels=np.array(made.ch_names[:4]))
    trials = study.trials(np.array(["a", "b"]), *np.arange(2))
    assert rd.meeg.write_cohort(trials, tmp_path / "cohort.zarr", BANK) == 1
    with pytest.raises(rd.InputError, match="FilterBank"):
        rd.meeg.evaluate(rd.meeg.classifier(), trials, "label")


def test_a_rerun_says_that_it_lacks_sites_or_leaves_channels_out(files, tmp_path):
    store, pattern = tmp_path / "cohort.zarr", "{site}/{subject}"
    write(files[0], store, pattern=pattern, channels="C3,Cz,C4")
    with pytest.raises(rd.InputError, match="would have a site"):
        write(files[1], store, channels="C3,Cz,C4")
    with pytest.warns(UserWarning, match="keeps its 3 channels, of these 11"):
        assert write(files[1], store, pattern=pattern) == 1
