"""Real schedulers and servers, all on loopback. `make test-clusters` installs them."""

import os
import sys
from pathlib import Path

import pytest

import riemdask as rd
from tests.clusters.servers import Job


@pytest.fixture(scope="session", autouse=True)
def activated_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def inputs(region, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    rd.write_cube(region.cube, folder / "cube.zarr")
    rd.save_model(model, folder / "crops.model")
    rd.write_map(rd.predict_map(model, rd.open_cube(folder / "cube.zarr")), folder / "threads.tif")
    return folder


@pytest.fixture
def job(inputs, tmp_path, monkeypatch):
    """The files of the guides' examples, in the working directory."""
    monkeypatch.chdir(tmp_path)
    for name in "cube.zarr", "crops.model":
        (tmp_path / name).symlink_to(inputs / name)
    return Job(tmp_path / "crops.tif", inputs / "threads.tif")
