"""Scenes to a COG on one core, beside the usual random forest workflow.

A million simulated pixels, as one tiled and compressed GeoTIFF per date. Both models are trained on
the same 10 000 samples, which are not timed. A tenth of their labels is drawn at random: on clean
simulated classes the trees would be far shallower, and so faster, than on any real data.
"""

import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import rasterio
import rasterio.shutil
from sklearn.ensemble import RandomForestClassifier

import riemdask as rd
from benchmarks.common import row, use_one_core
from riemdask.imagery.source import tiled

SIDE, BLOCK, NODATA = 1024, 256, -9999


def write_scenes(region, folder):
    grid = region.cube.odc.geobox
    profile = {"driver": "GTiff", "dtype": "int16", "tiled": True}
    profile |= {"width": grid.width, "height": grid.height}
    profile |= {"crs": str(grid.crs), "transform": grid.transform, "compress": "deflate"}
    for day, scene in zip(region.cube.time.values, tiled(region.cube).values, strict=True):
        path = folder / f"{str(day)[:10]}.tif"
        with rasterio.open(path, "w", count=len(scene), nodata=NODATA, **profile) as raster:
            raster.write(scene)
            raster.descriptions = tuple(region.cube.band.values)
    return sorted(folder.glob("*.tif"))


def interpolated(stack):
    """Counts (time, band, pixel) to rows (pixel, feature), linear in time across the gaps."""
    valid, steps = stack[:, 0] != NODATA, np.arange(len(stack))[:, None]
    before = np.maximum.accumulate(np.where(valid, steps, -1))
    after = np.minimum.accumulate(np.where(valid, steps, len(stack))[::-1])[::-1]
    series = np.ascontiguousarray(stack.transpose(2, 0, 1), np.float32)
    dates, pixels = np.nonzero(~valid)
    a, b = before[dates, pixels], after[dates, pixels]
    a, b = np.where(a < 0, b, a) % len(stack), np.where(b == len(stack), a, b) % len(stack)
    share = ((dates - a) / np.maximum(b - a, 1)).clip(0, 1).astype(np.float32)[:, None] * (a != b)[
        :, None
    ]
    series[pixels, dates] = series[pixels, a] * (1 - share) + series[pixels, b] * share
    return series.reshape(len(series), -1)


@contextmanager
def timing(seconds, stage):
    start = time.perf_counter()
    yield
    seconds[stage] += time.perf_counter() - start


def forest_workflow(forest, paths, output):
    seconds, labels = Counter(), np.empty((SIDE, SIDE), np.uint8)
    with timing(seconds, "read"):
        rasters = [rasterio.open(path) for path in paths]
    for _, window in rasters[0].block_windows(1):
        with timing(seconds, "read"):
            stack = np.stack([raster.read(window=window) for raster in rasters])
        pixels, found = stack.reshape(*stack.shape[:2], -1), []
        for start in range(0, pixels.shape[2], 8192):
            with timing(seconds, "prepare"):
                rows = interpolated(pixels[..., start : start + 8192])
            with timing(seconds, "predict"):
                found.append(forest.predict(rows))
        labels[window.toslices()] = np.concatenate(found).reshape(BLOCK, BLOCK)
    with timing(seconds, "write"):
        profile = rasters[0].profile | {
            "count": 1,
            "dtype": "uint8",
            "nodata": 255,
            "driver": "COG",
        }
        options = {k: profile[k] for k in profile.keys() - {"tiled", "blockxsize", "blockysize"}}
        with rasterio.open(output, "w", **options, overview_resampling="mode") as raster:
            raster.write(labels, 1)
    for raster in rasters:
        raster.close()
    return seconds, labels


def our_workflow(model, paths, output):
    """The stages are fused, so reading and writing are timed again apart."""
    seconds = Counter()
    with timing(seconds, "whole"):
        rd.write_map(rd.predict_map(model, rd.open_cube(paths)), output, overwrite=True)
    with timing(seconds, "read"):
        for tile in tiled(rd.open_cube(paths)).data.blocks.ravel():
            tile.map_blocks(lambda values: values[:1, :1, :1, :1], dtype="int16").compute()
    result = rd.open_map(output).compute()
    with timing(seconds, "write"):
        rd.write_map(result.assign(status=0 * result.label), output, overwrite=True)
    seconds["predict"] = seconds.pop("whole") - seconds.total()
    return seconds, result.label.values


def compare(n_dates, n_bands, noise, folder):
    region = rd.simulate_crops((SIDE, SIDE), n_dates=n_dates, n_bands=n_bands)
    paths, truth = write_scenes(region, folder), region.truth.values
    samples = rd.extract_samples(rd.open_cube(paths), region.truth, max_per_class=1112)
    labels, random = np.unique(samples.label, return_inverse=True)[1], np.random.default_rng(0)
    labels = np.where(random.random(len(labels)) < noise, random.permutation(labels), labels)
    model = rd.default_classifier().fit(samples, labels)
    forest = RandomForestClassifier(100, random_state=0)
    forest.fit(interpolated(samples.fillna(NODATA).values.T), labels)
    turns = [
        (
            our_workflow(model, paths, folder / "a.tiff"),
            forest_workflow(forest, paths, folder / "b.tiff"),
        )
        for _ in range(2)
    ]
    best = [min(side, key=lambda turn: turn[0].total()) for side in zip(*turns, strict=True)]
    for name, (seconds, found) in zip(("riemdask", "forest"), best, strict=True):
        stages = (f"{seconds[stage]:.1f}" for stage in ("read", "prepare", "predict", "write"))
        speed = f"{best[1][0].total() / seconds.total():.2f}×"
        cube = f"{n_dates} × {n_bands}, {noise:.0%} random labels"
        row(cube, name, *stages, f"{seconds.total():.1f}", speed, f"{(found == truth).mean():.3f}")


def main():
    use_one_core()
    stages = "Read, s", "Fill gaps", "Predict", "Write", "Total"
    row("Dates × bands", "Workflow", *stages, "Speed", "Accuracy", header=True)
    for case in (45, 13, 0.1), (24, 10, 0.1), (24, 10, 0):
        with tempfile.TemporaryDirectory() as folder, dask.config.set(num_workers=1):
            compare(*case, Path(folder))


if __name__ == "__main__":
    main()
