"""Twenty kills at random moments of `riemdask run`, on a scheduler and two workers on loopback.

After each, no output may exist unless it is whole. The last map must equal an undisturbed one.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import rasterio

import riemdask as rd
from riemdask.imagery.source import tiled

BIN, KILLS = Path(sys.executable).parent, 20
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
JOB = """
[source]
paths = "../source.zarr"
tile = 64
[ingest]
output = "cube.zarr"
[map]
model = "../crops.model"
output = "crops.tif"
[cluster]
scheduler_file = "../scheduler.json"
"""


class Cluster:
    def __init__(self, folder):
        self.file, self.scheduler, self.workers = folder / "scheduler.json", None, [None, None]

    def dask(self, role, *options):
        shared = "--scheduler-file", self.file, "--host", "127.0.0.1", "--no-dashboard"
        shared += ("--dashboard-address", "127.0.0.1:0")
        return subprocess.Popen([BIN / "dask", role, *shared, *options], **QUIET)

    def heal(self):
        if not self.scheduler or self.scheduler.poll() is not None:
            self.stop()
            self.file.unlink(missing_ok=True)
            self.scheduler = self.dask("scheduler", "--port", "0")
            while not self.file.exists():
                time.sleep(0.1)
        for n, worker in enumerate(self.workers):
            if not worker or worker.poll() is not None:
                self.workers[n] = self.dask("worker", "--nthreads", "1", "--no-nanny")

    def stop(self):
        for process in filter(None, [self.scheduler, *self.workers]):
            process.kill()
            process.wait()


def start_job(folder):
    folder.mkdir(exist_ok=True)
    (folder / "job.toml").write_text(JOB)
    with (folder / "log").open("a") as log:
        return subprocess.Popen(
            [BIN / "riemdask", "run", folder / "job.toml"], stdout=log, stderr=log
        )


def wait_for_work(folder, client):
    """Until the job has kept another tile, so that kills hit work and not imports."""

    def kept():
        return [path.stat().st_mtime_ns for path in folder.glob(".*.partial/tiles.sqlite-wal")]

    with suppress(FileNotFoundError):
        before = kept()
        while client.poll() is None and kept() in ([], before):
            time.sleep(0.05)


def check(folder, expected, cube):
    if (folder / "cube.zarr").exists():
        assert np.array_equal(tiled(rd.open_cube(folder / "cube.zarr"))[:, 0], cube)
    if (folder / "crops.tif").exists():
        with rasterio.open(folder / "crops.tif") as raster:
            assert np.array_equal(raster.read(), expected)


def main(root):
    region = rd.simulate_crops((1280, 1280), n_dates=16, n_bands=4)
    rd.write_cube(region.cube, root / "source.zarr")
    samples = rd.extract_samples(region.cube, region.truth, max_per_class=200)
    rd.save_model(rd.default_classifier().fit(samples, samples.label), root / "crops.model")
    cluster, draw, victims = Cluster(root), random.Random(0), Counter()
    folder, client, finished = root / "disturbed0", None, 0
    try:
        cluster.heal()
        assert start_job(root / "calm").wait() == 0, (root / "calm" / "log").read_text()
        with rasterio.open(root / "calm" / "crops.tif") as raster:
            expected, cube = raster.read(), tiled(region.cube)[:, 0].values
        while True:
            cluster.heal()
            if not client or client.poll() is not None:
                client = start_job(folder)
            wait_for_work(folder, client)
            with suppress(subprocess.TimeoutExpired):
                client.wait(draw.uniform(0, 2) if victims.total() < KILLS else None)
            if client.poll() is not None:
                assert client.returncode == 0, (folder / "log").read_text()
                assert (folder / "crops.tif").read_bytes() == (root / "calm/crops.tif").read_bytes()
                finished += 1
                if victims.total() >= KILLS:
                    break
                folder = root / f"disturbed{finished}"
                continue
            step = "map" if (folder / "cube.zarr").exists() else "ingest"
            if step == "ingest" and victims.total() >= KILLS // 3:
                continue  # Ingesting takes longer, and would get nearly all of them.
            kind = draw.choice(["worker", "scheduler", "client"])
            victim = {"worker": draw.choice(cluster.workers), "scheduler": cluster.scheduler}.get(
                kind, client
            )
            victim.kill()
            victim.wait()
            victims[f"{kind} during {step}"] += 1
            if kind == "scheduler":
                client.wait(120)
            check(folder, expected, cube)
    finally:
        cluster.stop()
        if client:
            client.kill()
    print(f"Kills: {dict(victims)}. {finished} jobs finished, each identical to the calm one.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
