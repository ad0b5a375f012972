"""The guide's examples, in the environment that environment.yml makes."""

import os
import sys

import pytest

from tests.clusters.servers import (
    DEPLOYMENTS,
    eventually,
    examples,
    free_port,
    run,
    serving,
    succeeds,
)

CONFIGURATION = """\
c.DaskGateway.address = "127.0.0.1:0"
c.Proxy.address = "127.0.0.1:{port}"
c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.LocalBackend.clusters_directory = "{folder}"
c.ClusterConfig.scheduler_cmd = ["{programs}/dask", "scheduler"]
c.ClusterConfig.worker_cmd = ["{programs}/dask", "worker", "--host", "127.0.0.1"]
c.SimpleAuthenticator.password = "{password}"
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("pangeo") / "riemdask"
    file = DEPLOYMENTS / "pangeo" / "environment.yml"
    run("micromamba", "create", "--yes", "--prefix", prefix, "--file", file, timeout=900)
    return prefix / "bin"


def test_the_guide_maps_on_a_gateway(job, programs, tmp_path):
    port, password = free_port(), os.urandom(16).hex() + "x"
    (tmp_path / "gateway.py").write_text(
        CONFIGURATION.format(port=port, folder=tmp_path, programs=programs, password=password)
    )
    hub = os.environ | {
        "DASK_GATEWAY__ADDRESS": f"http://127.0.0.1:{port}",
        "DASK_GATEWAY__AUTH__KWARGS__PASSWORD": password,
    }
    ready = f"import urllib.request as r; r.urlopen('http://127.0.0.1:{port}/api/health')"
    with serving("dask-gateway-server", "--config", "gateway.py"):
        eventually(lambda: succeeds(sys.executable, "-c", ready), 30)
        (example,) = examples("pangeo", "python")
        run(
            programs / "python",
            "-I",
            "-c",
            example.replace("s3://my-bucket", str(tmp_path)),
            env=hub,
        )
    job.assert_done()
