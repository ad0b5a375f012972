"""Scenes to maps. Dask is a lazy cube from files; xarray is the same cube in memory."""

from functools import partial
from pathlib import Path
from unittest.mock import patch

import geopandas as gpd
import h5py
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from pyriemann.classification import MDM
from pyriemann.clustering import Kmeans
from pyriemann.estimation import Covariances
from scipy import ndimage, sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.forest import NODATA, interpolated
from benchmarks.geometry import random_seeds
from benchmarks.product.harness import Ways, feature, in_batches, on_arrays
from benchmarks.product.inputs import signals
from benchmarks.product.scenes import BANDS, DATES, Scenes, read, series

PIXELS = f"pixels of {BANDS} × {DATES}"
RASTERS = "rasterio, geopandas, zarr, sklearn.ensemble"
RIEMANN = "rasterio, zarr, pyriemann.classification"
LABELS = "--labels", "fields.gpkg", "--label", "crop"


def on_cubes(work, peer, source, command=(), share=1):
    loaded = rd.open_cube(source).compute()
    lazy, eager = lambda: work(rd.open_cube(source)), lambda: work(loaded)
    return Ways(peer, dask=lazy, xarray=eager, command=command, share=share)


def stored(scenes):
    return zarr.open_array(f"{scenes.store}/cube")[:]


@feature("`open_cube`, `write_cube`", PIXELS, "rasterio, zarr", (10_000, 600_000), RASTERS)
def ingest(pixels):
    scenes = Scenes(pixels)
    scenes.paths  # noqa: B018

    def peer():
        options = {
            "chunks": (DATES, BANDS, 256, 256),
            "compressors": zarr.codecs.BloscCodec(cname="lz4"),
        }
        zarr.create_array("peer.zarr", data=scenes.stack(), overwrite=True, **options)

    work = partial(rd.write_cube, path="ours.zarr", overwrite=True)
    return on_cubes(work, peer, "scenes", ["ingest", "scenes", "-o", "ours.zarr"])


@feature("`extract_samples`", PIXELS, "rasterio, zarr", (10_000, 600_000))
def samples(pixels):
    scenes = Scenes(pixels)
    work = partial(rd.extract_samples, labels=scenes.fields, label="crop")
    return on_cubes(
        work, lambda: series(stored(scenes))[scenes.burnt("code").ravel() >= 0], scenes.store
    )


@feature("`read_samples`", f"series of {BANDS} × {DATES}", "pandas", (200, 20_000))
def tables(count):
    values = (1000 * signals(count, BANDS, DATES)).round().mT.reshape(-1, BANDS)
    days = pd.date_range("2024-01-01", periods=DATES, freq="11D")
    index = pd.MultiIndex.from_product([range(count), days], names=["sample", "date"])
    table = pd.DataFrame(values.astype(int), index, [f"B{n + 1}" for n in range(BANDS)])
    table.reset_index().assign(label=lambda t: "crop" + (t["sample"] % 5).astype(str)).to_csv(
        "series.csv", index=False
    )

    def peer():
        table = pd.read_csv(
            "series.csv", parse_dates=["date"], index_col=["sample", "label", "date"]
        )
        return table.unstack("date").to_numpy()

    return Ways(peer, xarray=partial(rd.read_samples, "series.csv"))


def forest_on(values, labels):
    """On clean simulated classes the trees would be far shallower than on real ones."""
    random = np.random.default_rng(0)
    noisy = np.where(random.random(len(labels)) < 0.1, random.permutation(labels), labels)
    return RandomForestClassifier(100, random_state=0).fit(interpolated(values), noisy)


def forest_for(samples):
    codes = np.unique(samples.label, return_inverse=True)[1]
    return forest_on(samples.fillna(NODATA).values.T, codes)


@feature("`default_classifier`, fit", PIXELS, "random forest", (2000, 20_000), RASTERS)
def training(pixels):
    scenes = Scenes(pixels)
    samples = rd.extract_samples(rd.open_cube(scenes.store), scenes.fields, label="crop")
    labels, values = samples.label.values, samples.values
    ways = on_arrays(lambda x: rd.default_classifier().fit(x, labels), None, values)
    ways.peer = partial(forest_for, samples)
    ways.command = ["train", scenes.store, *LABELS, "--folds", 0, "-o", "model"]
    return ways


def mapping(scenes, model, peer, share=1):
    rd.save_model(model, "model")

    def work(cube):
        rd.write_map(rd.predict_map(model, cube), "ours.tif", overwrite=True)

    command = ["map", scenes.store, "--model", "model", "-o", "ours.tif"]
    return on_cubes(work, peer, scenes.store, command, share)


@feature("Map, default model", PIXELS, "random forest", (10_000, 600_000), RASTERS)
def default_map(pixels):
    scenes = Scenes(pixels)
    forest = forest_for(samples := scenes.samples())
    predict = in_batches(lambda x: forest.predict(interpolated(x.T)), 8192)

    def peer():
        scenes.write_cog(predict(stored(scenes).reshape(DATES, BANDS, -1).T))

    return mapping(scenes, rd.default_classifier().fit(samples, samples.label), peer)


def nearest(model):
    centroids = model[-1].centroids_
    peer = make_pipeline(Covariances("scm"), MDM().fit(centroids, np.arange(len(centroids))))
    return in_batches(lambda x: peer[1].predict(peer[0].transform(x.astype(float))))


@feature("Map, nearest centroid", PIXELS, "pyRiemann", (10_000, 1_000_000), RIEMANN)
def centroid_map(pixels):
    scenes = Scenes(pixels, cloud_cover=0)
    samples = scenes.samples()
    model = make_pipeline(rd.Covariance(), rd.NearestCentroid()).fit(samples, samples.label)
    part, predict = np.s_[..., :128, :128], nearest(model)
    cube = zarr.open_array(f"{scenes.store}/cube")
    share = cube[0, 0][part].size / cube[0, 0].size
    return mapping(scenes, model, lambda: predict(series(cube[part])), share)


def neighbourhoods(image, size):
    padded = np.pad(image, [(0, 0), *[(size // 2,) * 2] * 2], "reflect")
    windows = sliding_window_view(padded, (size, size), axis=(1, 2))
    return windows.reshape(len(image), -1, size**2).swapaxes(0, 1)


@feature("Map, `Window(5)`", f"pixels of {BANDS} × 1", "pyRiemann", (10_000, 1_000_000), RIEMANN)
def window_map(pixels):
    scenes = Scenes(pixels, n_dates=1, cloud_cover=0)
    samples = scenes.samples(window=5)
    model = make_pipeline(rd.Window(5), rd.Covariance(), rd.NearestCentroid())
    predict, image = nearest(model.fit(samples, samples.label)), stored(scenes)[0, :, :128, :128]
    share = image[0].size / np.prod(scenes.shape)
    return mapping(scenes, model, lambda: predict(neighbourhoods(image, 5)), share)


@feature("`principal_components`", "pixels of 13 × 1", "scikit-learn", (10_000, 1_000_000))
def components(pixels):
    scenes = Scenes(pixels, n_dates=1, n_bands=13, cloud_cover=0)

    def peer():
        return PCA(5).fit_transform(series(stored(scenes))[..., 0])

    return on_cubes(lambda x: rd.principal_components(x, 5).compute(), peer, scenes.store)


@feature("`Multilook`", "of 9 × 25", "NumPy", (100, 100_000))
def multilook(count):
    def peer(x):
        means = np.nanmean(x, axis=2)
        upper = means[:, [[0, 1, 3], [1, 5, 6], [3, 6, 8]]]
        return upper + 1j * means[:, [[0, 2, 4], [2, 0, 7], [4, 7, 0]]] * (np.tri(3).T - np.tri(3))

    work = rd.Multilook().fit_transform
    return on_arrays(work, in_batches(peer), signals(count, 9, 25), same=1e-12)


@feature("`riemdask cluster`", f"pixels of {BANDS} × 1", "pyRiemann", (500, 5000), RIEMANN)
def clustering(pixels):
    scenes = Scenes(pixels, n_dates=1, cloud_cover=0)

    def peer():
        points = Covariances("scm").transform(neighbourhoods(stored(scenes)[0], 5).astype(float))
        with patch("pyriemann.clustering._init_centroids", random_seeds):
            scenes.write_cog(Kmeans(5, n_init=4, random_state=0).fit_predict(points))

    return Ways(peer, command=["cluster", scenes.store, "-k", 5, "-o", "ours.tif"])


def mapped(pixels):
    """Scenes of few dates and bands, and their map with probabilities, in memory."""
    scenes = Scenes(pixels, n_dates=8, n_bands=2, cloud_cover=0)
    samples = scenes.samples()
    model = make_pipeline(rd.Covariance(), rd.NearestCentroid()).fit(samples, samples.label)
    return scenes, rd.predict_map(model, rd.open_cube(scenes.store), probabilities=True).compute()


def on_maps(work, peer, result, command=()):
    lazy = result.chunk(y=512, x=512)
    return Ways(peer, dask=lambda: work(lazy), xarray=lambda: work(result), command=command)


@feature("`smooth_map`", "pixels", "SciPy", (10_000, 2_000_000))
def smoothing(pixels):
    result = mapped(pixels)[1]

    def peer():
        smooth = ndimage.gaussian_filter(result.probability.values, 1, axes=(1, 2))
        return smooth.argmax(axis=0), smooth.max(axis=0)

    return on_maps(lambda x: rd.smooth_map(x).compute(), peer, result)


@feature("`write_map`, COG", "pixels", "rasterio", (10_000, 4_000_000))
def cog(pixels):
    scenes, result = mapped(pixels)
    work = partial(rd.write_map, path="ours.tif", overwrite=True)
    result = result.drop_vars("probability")
    return on_maps(work, lambda: scenes.write_cog(result.label, 100 * result.confidence), result)


@feature("`write_map`, zarr; `open_map`", "pixels", "xarray", (10_000, 4_000_000))
def map_store(pixels):
    result = mapped(pixels)[1].drop_vars("probability")

    def work(x):
        rd.write_map(x, "ours.zarr", overwrite=True)
        return rd.open_map("ours.zarr").compute()

    def peer():
        result.drop_attrs().to_zarr("peer.zarr", mode="w", consolidated=False)
        return xr.load_dataset("peer.zarr", engine="zarr", consolidated=False)

    return on_maps(work, peer, result)


@feature("`plot_map`", "pixels", "Matplotlib", (10_000, 4_000_000))
def picture(pixels):
    result = mapped(pixels)[1]

    def peer():
        figure = Figure(dpi=150)
        figure.subplots().imshow(result.label, "tab10", interpolation="nearest")
        figure.savefig("peer.png")

    return on_maps(lambda x: rd.plot_map(x).savefig("ours.png"), peer, result)


@feature("`assess`", "pixels", "rasterio, scikit-learn", (10_000, 2_000_000), RASTERS)
def assessment(pixels):
    scenes, result = mapped(pixels)
    rd.write_map(result, "map.tif")

    def work(x):
        return rd.format_report(rd.assess(x, scenes.fields, label="crop"))

    def peer():
        return confusion_matrix(scenes.burnt("code").ravel(), read("map.tif")[0].ravel())

    ways = on_maps(work, peer, result, ["assess", "map.tif", *LABELS, "-o", "report.html"])
    ways.dask = partial(work, "map.tif")
    return ways


def plain_means(scenes):
    """(time, band, field), as two sparse products."""
    numbers, stack = scenes.burnt("index").ravel(), stored(scenes).reshape(DATES, BANDS, -1)
    members = sparse.csc_array(
        (np.ones(len(numbers), np.float32), (np.arange(len(numbers)), numbers))
    )
    means = [np.where(valid := x != NODATA, x, 0) @ members / (valid[:1] @ members) for x in stack]
    return np.nan_to_num(means, nan=NODATA)


@feature("`parcel_means`", PIXELS, "rasterio, SciPy", (10_000, 600_000))
def parcel_series(pixels):
    scenes = Scenes(pixels)
    work = partial(rd.parcel_means, parcels=scenes.fields, label="crop")
    return on_cubes(work, partial(plain_means, scenes), scenes.store)


@feature("`predict_parcels`, `write_parcels`", PIXELS, "those, forest", (10_000, 600_000), RASTERS)
def parcel_labels(pixels):
    scenes = Scenes(pixels)
    forest = forest_for(samples := scenes.samples())
    rd.save_model(model := rd.default_classifier().fit(samples, samples.label), "model")

    def work(cube):
        rd.write_parcels(rd.predict_parcels(model, cube, scenes.fields), "a.gpkg", overwrite=True)

    def peer():
        labels = forest.predict(interpolated(plain_means(scenes)))
        gpd.read_file(scenes.fields).assign(predicted=labels).to_file("peer.gpkg")

    options = "--parcels", scenes.fields, "--model", "model", "-o", "a.gpkg"
    return on_cubes(work, peer, scenes.store, ["parcels", scenes.store, *options])


JOB = """
source = { paths = "scenes" }
train = { labels = "fields.gpkg", label = "crop", max_per_class = 400, folds = 0, output = "m" }
map = { output = "ours.tif" }
assess = { labels = "fields.gpkg", label = "crop", output = "accuracy.csv" }
"""


@feature("`riemdask run`", PIXELS, "rasterio, random forest", (10_000, 600_000), RASTERS)
def job(pixels):
    scenes = Scenes(pixels)
    scenes.paths, scenes.fields  # noqa: B018
    Path("job.toml").write_text(JOB)

    def peer():
        stack, truth = scenes.stack().reshape(DATES, BANDS, -1), scenes.burnt("code").ravel()
        drawn = np.random.default_rng(0).permutation(len(truth))[:3600]
        forest = forest_on(stack[..., drawn], truth[drawn])
        labels = in_batches(lambda x: forest.predict(interpolated(x.T)), 8192)(stack.T)
        scenes.write_cog(labels)
        return confusion_matrix(truth, labels)

    # Without its record, a job does every step again.
    return Ways(
        peer, command=["run", "job.toml"], before=partial(Path(".job.toml.done").unlink, True)
    )


@feature("`open_breizhcrops`", "parcels", "h5py", (100, 10_000))
def breizhcrops(count):
    folder, keys = Path("2017/L1C"), [f"csv/frh01/{n}.csv" for n in range(count)]
    folder.mkdir(parents=True)
    Path("classmapping.csv").write_text(",id,classname,code\n0,0,wheat,BTH\n")
    index = {"id": range(count), "CODE_CULTU": "BTH", "path": keys, "sequencelength": 60}
    pd.DataFrame(index).rename_axis("idx").to_csv(folder / "frh01.csv")
    days = pd.date_range("2017-01-03", periods=60, freq="6D").as_unit("ns").astype(int)
    bands = [f"B{n:02}" for n in range(1, 13)]
    parcels = (
        rd.simulate_parcels(count, n_dates=60).sel(band=[*bands[:8], "B8A", *bands[8:]]).values
    )
    with h5py.File(folder / "frh01.h5", "w") as file:
        for key, parcel in zip(keys, parcels, strict=True):
            file[key] = np.column_stack([1e4 * parcel.T, np.zeros((60, 3)), days])

    def peer():
        random = np.random.default_rng(0)
        with h5py.File(folder / "frh01.h5") as file:
            paths = pd.read_csv(folder / "frh01.csv").path
            return np.array([file[k][:][np.sort(random.permutation(60)[:45]), :13] for k in paths])

    return Ways(peer, dask=lambda: rd.open_breizhcrops(".", ["frh01"]).compute())
