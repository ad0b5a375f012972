"""Maps and cubes under failing tiles, lost workers, rival jobs and a full disk."""

import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import riemdask as rd
from riemdask.datasets.crops import Simulator
from riemdask.engine import tiles
from riemdask.storage.atomic import staged
from riemdask.storage.stamps import stamp


class Flaky(Simulator):
    """Notes each read in a folder, and obeys a file there that is named after the tile."""

    def read(self, rows, columns):
        order = Path(self.folder, f"{rows.start}-{columns.start}")
        with Path(self.folder, "reads").open("a") as log:
            log.write(f"{order.name}\n")
        if order.exists() and (fault := order.read_text()) != "always":
            order.unlink()
            if fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError("a passing fault")
        if order.exists():
            raise OSError("a bad disk")
        return super().read(rows, columns)


@pytest.fixture
def flaky(region, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "_BATCH_SIDE", 2)
    source = Flaky(region.cube.shape, 0.25, seed=0, tile=32)
    source.folder = tmp_path / "faults"
    source.folder.mkdir()
    return source.cube(dict(region.cube.coords)), source.folder


def reads(folder):
    names = (folder / "reads").read_text().split()
    (folder / "reads").unlink()
    return names


@pytest.mark.parametrize("name", ["map.tif", "map.zarr", "cube.zarr"])
def test_a_failing_tile_is_named_and_the_rest_is_kept(flaky, model, region, tmp_path, name):
    def write(cube, path, **options):
        if name == "cube.zarr":
            rd.write_cube(cube, path, **options)
            return rd.open_cube(path)
        rd.write_map(rd.predict_map(model, cube), path, **options)
        return rd.open_map(path)

    (cube, folder), path = flaky, tmp_path / "out" / name
    (folder / "32-64").write_text("always")
    (folder / "0-0").write_text("once")
    with pytest.raises(rd.InputError, match=r"1 of 9 .*rows 32 to 64, columns 64 to 90.*bad disk"):
        write(cube, path, resume="first")
    assert [p.name for p in path.parent.iterdir()] == [f".{name}.partial"]
    (folder / "32-64").unlink()
    reads(folder)
    resumed = write(cube, path, resume="first")
    assert reads(folder) == ["32-64"]
    assert list(path.parent.iterdir()) == [path]
    xr.testing.assert_equal(resumed, write(region.cube, tmp_path / name))


def test_tiles_of_another_job_are_not_used(flaky, model, tmp_path):
    (cube, folder), path = flaky, tmp_path / "map.tif"
    (folder / "0-0").write_text("always")
    with pytest.raises(rd.InputError, match="1 of 9"):
        rd.write_map(rd.predict_map(model, cube), path, resume="first")
    (folder / "0-0").unlink()
    reads(folder)
    rd.write_map(rd.predict_map(model, cube), path, resume="second")
    assert len(reads(folder)) == 9


def test_a_smoothed_map_survives_a_lost_worker(flaky, model, region, tmp_path):
    cube, folder = flaky
    (folder / "32-32").write_text("die")
    lazy, expected = (
        rd.smooth_map(rd.predict_map(model, c, probabilities=True)) for c in (cube, region.cube)
    )
    with rd.cluster(workers=1):
        rd.write_map(lazy, tmp_path / "map.tif")
    assert not (folder / "32-32").exists()
    assert_array_equal(rd.open_map(tmp_path / "map.tif").label, expected.label)


def test_a_second_job_on_one_output_is_refused(model, region, tmp_path):
    with staged(tmp_path / "map.tif", overwrite=False) as draft:
        draft.write_text("first")
        with pytest.raises(rd.InputError, match="Another job is writing"):
            rd.write_map(rd.predict_map(model, region.cube), tmp_path / "map.tif")
    assert (tmp_path / "map.tif").read_text() == "first"


@contextmanager
def files_of_at_most(size):
    handler, limits = (
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("size", [3000, 60_000, 100_000])
@pytest.mark.parametrize("resume", [None, "job"])
def test_a_full_disk_leaves_no_map(model, region, tmp_path, size, resume):
    result = rd.predict_map(model, region.cube).compute()
    with pytest.raises(OSError, match=r"full|space"), files_of_at_most(size):
        rd.write_map(result, tmp_path / "map.tif", resume=resume)
    assert not (tmp_path / "map.tif").exists()
    rd.write_map(result, tmp_path / "map.tif", resume=resume)
    assert_array_equal(rd.open_map(tmp_path / "map.tif").label, result.label)


def test_a_stamp_sees_a_change_deep_in_a_store(tmp_path):
    (chunk := tmp_path / "cube.zarr" / "c" / "0").parent.mkdir(parents=True)
    chunk.write_text("old")
    before = stamp([tmp_path / "cube.zarr"])
    assert stamp([tmp_path / "cube.zarr"]) == before
    os.utime(chunk, (0, 0))
    assert stamp([tmp_path / "cube.zarr"]) != before
