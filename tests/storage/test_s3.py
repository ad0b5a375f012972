"""Cubes, models and maps on a local S3 server."""

import fsspec
import pytest
import xarray as xr
from moto.server import ThreadedMotoServer
from numpy.testing import assert_array_equal

import riemdask as rd
from riemdask.jobs import mapping
from riemdask.jobs.settings import Mapping
from tests.meeg.simulated import raw


@pytest.fixture(scope="module")
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    settings = {
        # With the server as the proxy too, no request can leave the machine.
        **dict.fromkeys(["AWS_ENDPOINT_URL", "http_proxy", "https_proxy", "HTTPS_PROXY"], url),
        "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1",
        "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1",
    }  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        (files := fsspec.filesystem("s3")).mkdir("maps")
        yield files
    server.stop()


def names(bucket):
    return {path.removeprefix("maps/") for path in bucket.ls("maps", refresh=True)}


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_from_a_cube_and_a_model_to_a_map(bucket, region, model, name):
    rd.write_cube(region.cube, "s3://maps/cube.zarr", overwrite=True)
    rd.save_model(model, "s3://maps/crops.model", overwrite=True)
    cube, output = rd.open_cube("s3://maps/cube.zarr"), f"s3://maps/{name}"
    source = mapping.identity(cube, {})
    assert source == mapping.identity(cube, {})
    mapping.make_map(cube, source, "s3://maps/crops.model", output, Mapping(), False)
    assert_array_equal(rd.open_map(output).label, rd.predict_map(model, region.cube).label)
    with pytest.raises(FileExistsError):
        mapping.make_map(cube, source, "s3://maps/crops.model", output, Mapping(), False)
    assert not any(name.startswith(".") for name in names(bucket))


def test_a_store_is_replaced_only_by_a_whole_one(bucket, region, monkeypatch):
    url, old, new = "s3://maps/old.zarr", region.cube[:2], region.cube[2:4, :, :40]
    rd.write_cube(old, url)
    with pytest.raises(rd.InputError, match="tiles failed"):
        rd.write_cube(
            new.copy(data=new.data.map_blocks(lambda _: 1 / 0, meta=new.data)), url, overwrite=True
        )
    assert not any(name.startswith(".") for name in names(bucket))
    xr.testing.assert_equal(
        rd.open_cube(url).drop_vars("spatial_ref"), old.drop_vars("spatial_ref")
    )

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(bucket, "copy", lambda *_: 1 / 0)
        rd.write_cube(new, url, overwrite=True, resume="job")
    with pytest.raises(rd.InputError, match="Cannot open"):
        rd.open_cube(url)
    rd.write_cube(new, url, resume="job")
    assert_array_equal(rd.open_cube(url), new)


def test_a_cohort(bucket):
    bucket.mkdir("cohorts")
    study = rd.meeg.open_recordings([raw(0), raw(1)])
    for recordings in study[:1], study[1:]:
        assert rd.meeg.write_cohort(recordings, "s3://cohorts/study.zarr") == 1
    expected = rd.FilterBank().transform(study)
    xr.testing.assert_equal(rd.meeg.open_cohort("s3://cohorts/study.zarr"), expected)
