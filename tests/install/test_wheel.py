"""A wheel built from the source distribution, and installed with no extras."""

import shlex
import sys
import tarfile
import zipfile
from pathlib import Path

import hdf5storage
import numpy as np
import pytest

from tests import tour
from tests.datasets.test_breizhcrops import L1C, QA, write_region
from tests.install.environments import ROOT, VARIABLES, assert_demo, installed, run

# No library for these addresses is installed, so nothing is contacted.
MISSING = {
    **dict.fromkeys(tour.OF_RECORDINGS, "mne mne-bids"),
    "meeg train stored.zarr --target task --method csp -o p.model --patterns p.png": "mne mne-bids",
    "breizhcrops brittany -o brittany.png": "h5py",
    "connectivity predict hdf5.mat --model brain.model -o hdf5.npy": "h5py",
    "ingest scenes -o batch.zarr --jobqueue slurm --job-option cores=1 --job-option memory=1GiB": (
        "dask-jobqueue cryptography"
    ),
    **dict.fromkeys(
        [
            "ingest scenes -o s3://bucket/cube.zarr",
            "ingest s3://bucket/cube.zarr -o copy.zarr",
            "train s3://bucket/series.csv -o series.model",
            "train cube.zarr --labels labels.tif -o s3://bucket/crops.model",
            "map cube.zarr --model s3://bucket/crops.model -o remote.tif",
            "map cube.zarr --model crops.model -o s3://bucket/crops.tif",
            "parcels scenes --parcels fields.gpkg --model s3://bucket/crops.model -o remote.gpkg",
            "assess s3://bucket/crops.zarr --labels labels.tif",
            "meeg evaluate s3://bucket/cohort.zarr",
            "connectivity predict s3://bucket/structure.npy --model brain.model -o remote.npy",
            "connectivity simulate s3://bucket/brains",
        ],
        "s3fs",
    ),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=ROOT)
    return folder


@pytest.fixture(scope="module")
def programs(built, tmp_path_factory):
    (wheel,) = built.glob("*.whl")
    return installed(wheel, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tour.write_inputs(tmp_path_factory.mktemp("work"))
    hdf5storage.savemat(str(folder / "hdf5.mat"), {"weights": np.ones((4, 4))})
    for region in "frh01", "frh02", "frh03", "frh04":
        write_region(folder / "brittany", region, [*L1C, *QA, "doa"], count=6)
    return folder


@pytest.fixture(scope="module")
def endings(programs, work):
    lines = [line for line in tour.CORE if line != "demo"]
    return tour.endings(programs / "python", [*lines, *MISSING], work, VARIABLES)


def test_the_archives_hold_the_package_and_nothing_stray(built):
    files = (path for path in (ROOT / "riemdask").rglob("*") if path.is_file())
    package = {str(path.relative_to(ROOT)) for path in files if path.suffix != ".pyc"}
    with zipfile.ZipFile(next(built.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == package
    with tarfile.open(next(built.glob("*.tar.gz"))) as source:
        top = {Path(name).parts[1] for name in source.getnames()}
    assert {"LICENSE", "README.md", "CHANGELOG.md", "Makefile", "tests", "docs"} <= top
    assert not top & {".ci", ".venv", "demo", "build"}


def test_the_demo_runs(programs, tmp_path):
    assert_demo(run(programs / "riemdask", "demo", cwd=tmp_path), tmp_path)


def test_the_other_commands_need_no_extra(endings):
    assert {line: end for line, end in endings.items() if end and line not in MISSING} == {}


def test_the_library_needs_no_extra(programs, tmp_path):
    run(programs / "python", Path(__file__).with_name("without_extras.py"), cwd=tmp_path)


@pytest.mark.parametrize("line", MISSING)
def test_a_missing_library_is_named_with_its_install_command(programs, endings, line):
    assert endings[line].startswith("error: ")
    assert endings[line].endswith(f"Run: {programs / 'python'} -m pip install {MISSING[line]}")


def test_that_command_is_all_that_recordings_need(programs, endings, work):
    """It comes last, because it changes the environment."""
    run(
        *shlex.split(endings[tour.OF_RECORDINGS[0]].partition("Run: ")[2]), "--no-compile", cwd=work
    )
    line = "meeg features study --bands 8-30 -o at-last.zarr"
    assert "8 subjects" in run(programs / "riemdask", *line.split(), cwd=work)
