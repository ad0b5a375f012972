import os

import dask
import pytest
from distributed import Client
from hypothesis import settings

import riemdask as rd
from tests import real

settings.register_profile("seeded", derandomize=True, max_examples=15, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which docs/development.md describes."""
    folder = real.FOLDER
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no real data: set RIEMDASK_DATA")
    return folder


@pytest.fixture(scope="session")
def rondonia(data):
    return rd.read_samples(data / "rondonia" / "samples.csv.gz")


@pytest.fixture(scope="session")
def mato_grosso(data):
    return rd.read_samples(data / "mato_grosso" / "samples.csv.gz")


@pytest.fixture(scope="session")
def slovenia(data):
    return rd.open_cube(data / "slovenia" / "scenes", masks=data / "slovenia" / "clouds")


@pytest.fixture(scope="session")
def motor_imagery(data):
    return real.motor_imagery()


@pytest.fixture(scope="session")
def pines(data):
    return real.indian_pines_matrices()


@pytest.fixture(scope="session")
def region():
    return rd.simulate_crops((70, 90), n_dates=16, n_bands=4, tile=32)


@pytest.fixture(scope="session")
def samples(region):
    return rd.extract_samples(region.cube, region.truth, max_per_class=60)


@pytest.fixture(scope="session")
def model(samples):
    return rd.default_classifier().fit(samples, samples.label)


@pytest.fixture(scope="session")
def two_processes():
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        set_as_default=False,
    ) as client:
        yield client


@pytest.fixture
def client(two_processes):

    with dask.config.set(scheduler=two_processes):
        yield two_processes
