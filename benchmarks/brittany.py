"""Maps of simulated regions on two worker processes: 13 bands and 45 dates.

    python -m benchmarks.brittany [start] [scaling] [scheduler] [stored] [whole]

`stored` needs about 25 GB of scratch disk, which it frees. `whole` takes about half an hour.
"""

import shutil
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from distributed import get_client
from rio_cogeo import cog_validate
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.common import row
from riemdask.engine.tiles import Tiling
from riemdask.imagery.source import tiled

BRITTANY = (13_600, 20_000)


def region(shape, **options):
    return rd.simulate_crops(shape, n_dates=45, n_bands=13, **options)


def trained(*steps):
    small = region((512, 512))
    samples = rd.extract_samples(small.cube, small.truth, max_per_class=500)
    return make_pipeline(*steps).fit(samples, samples.label)


def centroids():
    return trained(rd.Covariance("oas"), rd.NearestCentroid())


@contextmanager
def measured(name):
    """Prints the time, and the most memory that this process and that any worker held."""
    done, peaks, start = threading.Event(), np.zeros(2), time.perf_counter()
    own = psutil.Process()

    def watch():
        while not done.wait(0.25):
            sizes = [child.memory_info().rss for child in own.children()]
            np.maximum(peaks, [own.memory_info().rss, max(sizes, default=0)], out=peaks)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    yield
    done.set()
    watcher.join()
    row(name, f"{time.perf_counter() - start:.1f}", *(peaks // 2**20).astype(int))


def warm_up(model):
    rd.predict_map(model, region((256, 1024)).cube).compute()


def agreement(path, truth):
    """The accuracy on every 50th row and column."""
    labels = rd.open_map(path).label
    return (labels[::50, ::50].values == truth[::50, ::50].values).mean()


def start(folder):
    """From `predict_map` until the first tile is back, so with that tile's own time."""

    def stop(*_):
        raise InterruptedError

    model = centroids()
    for name, shape in ("Brittany", BRITTANY), ("France", (68_000, 80_000)):
        with rd.cluster(workers=2):
            warm_up(model)
            with measured(f"First tile of {name}"), suppress(InterruptedError):
                result = rd.predict_map(model, region(shape).cube)
                Tiling({name: layer.data for name, layer in result.items()}).stream(stop, "")


def scaling(folder):
    model, cube = centroids(), region((1024, 3072)).cube
    for workers in 1, 2, 1, 2:
        with rd.cluster(workers=workers):
            warm_up(model)
            with measured(f"3.1 M pixels, {workers} workers"):
                rd.write_map(rd.predict_map(model, cube), folder / "map.tif", overwrite=True)


def scheduler(folder):
    """The CPU time of this process, which holds the scheduler, the client and the writer."""
    model = centroids()
    with rd.cluster(workers=2):
        warm_up(model)
        for name, shape, tile in ("tiny", (256, 256), 4), ("usual", (1024, 3072), None):
            result = rd.predict_map(model, region(shape, tile=tile).cube)
            clock = time.process_time(), get_client().run_on_scheduler(time.thread_time)
            rd.write_map(result, folder / "map.tif", overwrite=True, resume="benchmark")
            total = time.process_time() - clock[0]
            loop = get_client().run_on_scheduler(time.thread_time) - clock[1]
            tiles = result.label.data.npartitions
            print(
                f"{tiles} {name} tiles, ms of CPU each: event loop {1e3 * loop / tiles:.2f}, "
                f"whole process {1e3 * total / tiles:.2f}"
            )


def stored(folder):
    simulated = region((4096, 4224))
    points, *rest = rd.default_classifier()
    model = trained(points, rd.Align(), *rest)
    with rd.cluster(workers=2):
        with measured(f"Ingest {tiled(simulated.cube).nbytes / 1e9:.1f} GB"):
            rd.write_cube(simulated.cube, folder / "cube.zarr", resume="benchmark")
        with measured("Reduce it for Align"):
            result = rd.predict_map(model, rd.open_cube(folder / "cube.zarr"))
        with measured("Map it with the default model"):
            rd.write_map(result, folder / "aligned.tif", resume="benchmark")
    size = sum(path.stat().st_size for path in (folder / "cube.zarr").rglob("*"))
    accuracy = agreement(folder / "aligned.tif", simulated.truth)
    print(f"{size / 1e9:.1f} GB on disk; accuracy {accuracy:.3f}")
    shutil.rmtree(folder / "cube.zarr")


def whole(folder):
    model, simulated = centroids(), region(BRITTANY)
    with rd.cluster(workers=2):
        with measured("Simulate 1/64 of Brittany alone"):
            part = tiled(region((BRITTANY[0] // 8, BRITTANY[1] // 8)).cube).data
            part.map_blocks(lambda tile: tile[:1, :1, :1, :1].copy(), chunks=(1, 1, 1, 1)).compute()
        with measured("Simulate and map Brittany"):
            result = rd.predict_map(model, simulated.cube)
            tally = rd.write_map(result, folder / "brittany.tif", resume="benchmark")
    print(
        f"{tally.total - tally.bad:,} of {tally.total:,} pixels labelled;",
        f"valid COG: {cog_validate(folder / 'brittany.tif', strict=True)[0]};",
        f"accuracy {agreement(folder / 'brittany.tif', simulated.truth):.3f}",
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, scaling, scheduler, stored, whole)}
    row("Work", "Seconds", "Client, MB", "Worker, MB", header=True)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
