import contextlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rio_cogeo import cog_validate
from sklearn.metrics import adjusted_mutual_info_score
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app, main
from tests import real
from tests.helpers import write_raster

ROWS, COLUMNS = np.indices((101, 100))
TESTED = (ROWS // 20 + COLUMNS // 20) % 2 == 1


def riemdask(*arguments, cwd=None):
    command = [Path(sys.executable).with_name("riemdask"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def succeed(*arguments, cwd="."):
    """In this process, which spares the imports."""
    with contextlib.chdir(cwd):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(scope="module")
def work(data, tmp_path_factory):
    """Slovenia, with a model trained on the labels outside the test blocks."""
    folder = tmp_path_factory.mktemp("slovenia")
    shutil.copytree(data / "slovenia", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for path in folder, folder / "scenes":
        path.chmod(0o755)
    with rasterio.open(folder / "LULC.tif") as raster:
        labels = raster.read(1) * ~TESTED
        write_raster(folder / "train.tif", labels, None, raster.transform, raster.crs, nodata=0)
    scenes = "scenes/*.tif", "--masks", "clouds"
    printed = succeed("train", *scenes, "--labels", "train.tif", "-o", "model", cwd=folder)
    assert 0.85 < float(re.search(r"cross-validated accuracy: (\S+)", printed)[1]) < 0.95
    return folder


def slovenia_accuracy(path, truth):
    assert cog_validate(path, strict=True)[0]
    with rasterio.open(path) as ours, rasterio.open(truth) as raster:
        assert (ours.crs, ours.transform, ours.shape) == (
            raster.crs,
            raster.transform,
            raster.shape,
        )
        labels, classes = raster.read(1), np.array(json.loads(ours.tags()["classes"]))
        return (classes[ours.read(1)] == labels)[TESTED & (labels > 0)].mean()


def test_slovenia_from_scenes_from_zarr_and_from_python(work, slovenia):
    succeed("map", "scenes", "--masks", "clouds", "--model", "model", "-o", "a.tif", cwd=work)
    succeed("ingest", "scenes", "--masks", "clouds/*.tif", "-o", "cube.zarr", cwd=work)
    apart = riemdask(
        "map", "cube.zarr", "--model", "model", "-o", "b.tif", "--workers", 2, cwd=work
    )
    assert (apart.returncode, apart.stderr) == (0, "")
    samples = rd.extract_samples(slovenia, work / "train.tif")
    model = rd.default_classifier().fit(samples, samples.label)
    rd.write_map(rd.predict_map(model, slovenia), work / "c.tif")
    accuracies = {slovenia_accuracy(work / f"{name}.tif", work / "LULC.tif") for name in "abc"}
    assert len(accuracies) == 1
    assert accuracies.pop() >= 0.925


def test_maps_on_a_given_scheduler(work, two_processes, tmp_path):
    scenes, address = ("scenes", "--masks", "clouds"), two_processes.scheduler.address
    succeed(
        "map",
        *scenes,
        "--model",
        "model",
        "-o",
        tmp_path / "m.tif",
        "--scheduler",
        address,
        cwd=work,
    )
    assert slovenia_accuracy(tmp_path / "m.tif", work / "LULC.tif") >= 0.925


def test_trains_from_a_table(data, tmp_path):
    printed = succeed(
        "train", data / "rondonia" / "samples.csv.gz", "-o", tmp_path / "m", "--folds", 2
    )
    assert "1,202 samples" in printed
    assert "Pasture" in rd.load_model(tmp_path / "m").classes_


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("map none/*.tif --model model", "No raster or zarr store matches"),
        ("ingest scenes other_2015-10-01.tif", "bands without names"),
        ("train scenes --labels other_2015-10-01.tif", "No label lies inside"),
        ("map scenes --bands B02,B03 --model model", "lacks B01"),
        ("map winter --model model", "train again"),
        ("map scenes --model LULC.tif", "damaged"),
        ("map scenes --model absent", "absent"),
        ("train scenes", "--labels"),
        ("train scenes --labels train.tif --beta 1", "has no beta"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(work, tmp_path, monkeypatch, command, message):
    write_raster(work / "other_2015-10-01.tif", np.ones((5, 5), np.uint16))
    (work / "winter").mkdir(exist_ok=True)
    for n, scene in enumerate(sorted((work / "scenes").iterdir()), start=1):
        shutil.copyfile(scene, work / "winter" / f"2016-01-{5 * n:02}.tif")
    monkeypatch.chdir(work)
    monkeypatch.setattr("sys.argv", ["riemdask", *command.split(), "-o", str(tmp_path / "out.tif")])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit, match=f"^error: .*{message}.*$"):
        main()
    assert not list(tmp_path.iterdir())


def test_the_demo_runs_twice_but_replaces_nothing_else(tmp_path):
    for _ in range(2):
        assert float(re.search(r"accuracy: (\S+)", succeed("demo", tmp_path))[1]) > 0.95
    assert cog_validate(tmp_path / "crops.tif", strict=True)[0]
    assert (tmp_path / "crops.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "accuracy.txt").write_text("mine")
    assert "Choose another folder" in riemdask("demo", tmp_path).stderr


def test_clusters_a_hyperspectral_image_without_a_date(data, tmp_path):
    cube, truth = real.indian_pines()
    write_raster(tmp_path / "pines.tif", cube.values)
    succeed("cluster", "pines.tif", "-k", 16, "--max-pixels", 3000, "-o", "map.tif", cwd=tmp_path)
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert adjusted_mutual_info_score(truth[truth > 0], raster.read(1)[truth > 0]) > 0.3


def test_trains_and_maps_with_windows_and_alignment(work, tmp_path):
    scenes, model = ("scenes", "--masks", "clouds"), tmp_path / "model"
    options = "--window", 3, "--align", "recenter", "--folds", 0
    succeed("train", *scenes, "--labels", "train.tif", *options, "-o", model, cwd=work)
    succeed("map", *scenes, "--model", model, "-o", tmp_path / "map.tif", cwd=work)
    assert slovenia_accuracy(tmp_path / "map.tif", work / "LULC.tif") > 0.9


@pytest.mark.parametrize(
    ("method", "options"), [("ncmsg", ["--beta", 0.1]), ("subspace", ["--gamma", 0.2])]
)
def test_trains_maps_and_clusters_with_textures(work, tmp_path, method, options):
    scenes, model = ("scenes", "--masks", "clouds"), tmp_path / "model"
    training = "--labels", "train.tif", "--method", method, "--window", 3, "--folds", 0
    succeed("train", *scenes, *training, *options, "-o", model, cwd=work)
    succeed("map", *scenes, "--model", model, "-o", tmp_path / "map.tif", cwd=work)
    assert slovenia_accuracy(tmp_path / "map.tif", work / "LULC.tif") > 0.7
    clustering = "--method", method, "-k", 3, "--max-pixels", 500
    succeed("cluster", *scenes, *clustering, *options, "-o", tmp_path / "k.tif", cwd=work)
    with rasterio.open(tmp_path / "k.tif") as ours, rasterio.open(work / "LULC.tif") as truth:
        assert adjusted_mutual_info_score(truth.read(1).ravel(), ours.read(1).ravel()) > 0.1
