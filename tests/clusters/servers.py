"""What the tests of deployments share."""

import re
import socket
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep

import psutil
import rasterio
from numpy.testing import assert_allclose, assert_array_equal

ROOT = Path(__file__).parents[2]
DEPLOYMENTS = ROOT / "deployments"
MAP = "riemdask", "map", "cube.zarr", "--model", "crops.model", "-o", "crops.tif"


@dataclass
class Job:
    output: Path
    on_threads: Path

    def assert_done(self):
        with rasterio.open(self.output) as found, rasterio.open(self.on_threads) as expected:
            assert_array_equal(found.read(1), expected.read(1))
            assert_allclose(found.read(), expected.read(), atol=1e-5)


def run(*command, timeout=180, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def succeeds(*command):
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


@contextmanager
def serving(*command, **options):
    """A server, which is stopped afterwards with all that it started."""
    with psutil.Popen(list(map(str, command)), **options) as server:
        try:
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                children = server.children(recursive=True)
                server.terminate()
                psutil.wait_procs([server], timeout=10)
                for process in server, *children:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def eventually(condition, patience=120):
    deadline = monotonic() + patience
    while not (result := condition()):
        assert monotonic() < deadline, "waited in vain"
        sleep(0.3)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def accepts(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def examples(guide, language):
    page = (DEPLOYMENTS / guide / "README.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", page, re.S)
