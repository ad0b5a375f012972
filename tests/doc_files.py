"""The files that the manual's examples name: simulated ones, and stand-ins for downloads."""

import json
import shutil
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pystac
import rasterio.features
import shapely
from affine import Affine
from pyproj import Transformer

import riemdask as rd
from tests.datasets.test_breizhcrops import L1C, QA, write_region
from tests.helpers import TRANSFORM
from tests.imagery.archives.products import counts, safe, write
from tests.meeg.simulated import raw, save

SHAPE = (32, 32)
ELECTRODES = "Fp1 Fp2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 Fz Cz Pz".split()  # noqa: SIM905
MAKERS = {}
"""What writes each file or folder, by its name."""


def makes(*names):
    return lambda maker: MAKERS.update(dict.fromkeys(names, maker)) or maker


@cache
def region():
    """A cube, and its fields, which are shrunk so that each crop has several."""
    cube, truth, fields = rd.simulate_crops((128, 128), n_dates=12, n_bands=4, cloud_cover=0.1)
    cube, truth, fields = (x[..., ::4, ::4].compute() for x in (cube, truth, fields))
    numbers = np.unique(fields, return_inverse=True)[1].astype(np.int32)
    crops = dict(zip(numbers.flat, np.array(truth.classes)[truth].flat, strict=True))
    outlines = rasterio.features.shapes(numbers, transform=TRANSFORM)
    rows = [{"geometry": shapely.geometry.shape(shape), "crop": crops[n]} for shape, n in outlines]
    return cube, truth.values, gpd.GeoDataFrame(rows, crs="EPSG:32633")


def days():
    return region()[0].time.dt.strftime("%Y-%m-%d").values


@makes("scenes", "modis")
def scenes(path):
    cube = region()[0]
    for day, scene in zip(days(), cube.fillna(-9999).values.astype(np.int16), strict=True):
        write(path / f"{day}.tif", scene, names=cube.band.values.tolist(), nodata=-9999)


@makes("clouds")
def clouds(path):
    for day, scene in zip(days(), region()[0].values, strict=True):
        write(path / f"{day}.tif", np.isnan(scene[0]).astype(np.uint8))


@makes("image.tif")
def image(path):
    write(path, region()[0][6].values)


@makes("labels.tif")
def label_raster(path):
    write(path, region()[1], nodata=255)


@makes("parcels.gpkg", "fields.gpkg", "survey.gpkg", "farms.gpkg", "train.gpkg", "test.gpkg")
def polygons(path):
    part = {"train": slice(0, None, 2), "test": slice(1, None, 2)}.get(path.stem, slice(None))
    region()[2][part].to_file(path)


@makes("cube.zarr")
def stored_cube(path):
    scenes(folder := path.with_name("ingested"))
    rd.write_cube(rd.open_cube(folder), path)


@makes("crops.model")
def model(path):
    cube = rd.open_cube(made("cube.zarr", path.parent))
    samples = rd.extract_samples(cube, region()[2], label="crop", max_per_class=50)
    rd.save_model(rd.default_classifier().fit(samples, samples.label), path)


@makes("crops.tif")
def crop_map(path):
    fitted, cube = made("crops.model", path.parent), made("cube.zarr", path.parent)
    rd.write_map(rd.predict_map(rd.load_model(fitted), rd.open_cube(cube)), path)


@makes("series.csv")
def series(path):
    parcels = rd.simulate_parcels(90, n_dates=24, n_bands=4).compute()
    names = [f"{band}_t{n + 1}" for band in parcels.band.values for n in range(24)]
    table = pd.DataFrame(parcels.values.reshape(90, -1), columns=names)
    table.assign(crop=parcels.label).to_csv(path, index=False)


@makes("downloads")
def products(path):
    for day in "20230402", "20230701", "20231120":
        root = safe(path, day, "0509", counts())
        (red,) = root.rglob("*B04_10m.jp2")
        write(red.with_name(red.name.replace("B04", "B08")), counts(seed=1))


@makes("tiles")
def tiles(path):
    x, y = Transformer.from_crs(32633, 32632, always_xy=True).transform(TRANSFORM.c, TRANSFORM.f)
    write(path / "T33TWL_20230402_B04.tif", counts())
    corner = Affine(10, 0, x, 0, -10, y)
    write(path / "T32TQR_20230402_B04.tif", counts(), transform=corner, crs="EPSG:32632")


@makes("radar")
def polarimetric(path):
    """A geocoded PolSARpro folder of single-look matrices."""
    vectors = np.random.default_rng(0).standard_normal((3, *SHAPE, 2)) @ [1, 1j]
    vectors[0] *= 1 + region()[1]
    for i, j in zip(*np.triu_indices(3), strict=True):
        element = vectors[i] * vectors[j].conj()
        parts = {"": element.real} if i == j else {"_real": element.real, "_imag": element.imag}
        for part, values in parts.items():
            write(path / "C3" / f"C{i + 1}{j + 1}{part}.bin", values.astype("f4"), driver="ENVI")


@makes("breizhcrops")
def breizhcrops(path):
    for n in range(1, 5):
        write_region(path, f"frh0{n}", [*L1C, *QA, "doa"], count=12)


@makes("study", "new")
def recordings(path):
    events = [(1 + 3 * n, 0, f"T{1 + n % 2}") for n in range(6)]
    for n in range(8) if path.name == "study" else [8]:
        save(raw(n, names=ELECTRODES, notes=events), path / f"sub-{n:02}_eeg.fif")


@makes("subjects.csv")
def subjects(path):
    table = {"subject": range(8), "age": range(15, 70, 7), "diagnosis": ["control", "patient"] * 4}
    pd.DataFrame(table).to_csv(path, index=False)


@makes("camcan", "tuab", "lemon")
def bids_tree(path):
    is_meg = path.name == "camcan"
    kind, names = ("meg", [f"MEG01{n}1" for n in range(6)]) if is_meg else ("eeg", ELECTRODES)
    people = [f"sub-{n}" for n in range(6)]
    for n, person in enumerate(people):
        recording = raw([n, *path.name.encode()], 40, 125, names, "mag" if is_meg else "eeg")
        save(recording, path / person / kind / f"{person}_task-rest_{kind}.fif")
    table = pd.DataFrame({"participant_id": people, "age": range(20, 80, 10)})
    table.to_csv(path / "participants.tsv", sep="\t", index=False)
    (path / "dataset_description.json").write_text('{"Name": "Simulated", "BIDSVersion": "1.9.0"}')


@makes("structure", "series")
def connectomes(path):
    path.mkdir()
    for n, values in enumerate(getattr(rd.simulate_connectomes(20, 8), path.name)):
        np.save(path / f"sub-{n:02}.npy", values)


def made(name, store):
    """The file of that name in the folder `store`, which is written on first use."""
    if not (path := store / name).exists():
        MAKERS[name](path)
    return path


def lay_out(name, store):
    """Copy a file into the working directory."""
    path = made(name, store)
    (shutil.copytree if path.is_dir() else shutil.copy)(path, name)


def write_stac_api(folder, url):
    """An API that answers any search with simulated scenes, laid out as in Earth Search."""
    box, corner = [-2.91, 48.04, -2.86, 48.08], Affine(10, 0, 506_400, 0, -10, 5_325_600)
    common = {"driver": "COG", "crs": "EPSG:32630", "transform": corner}
    bands = ["blue", "green", "red", "nir", "swir16", "swir22"]
    scaled = {"raster:bands": [{"nodata": 0, "scale": 1e-4, "offset": -0.1}]}
    properties = {"s2:processing_baseline": "05.09", "earthsearch:boa_offset_applied": True}
    items = []
    for month in range(3, 11):
        moment, footprint = datetime(2023, month, 5, tzinfo=UTC), shapely.box(*box)
        item = pystac.Item(f"S2A_{month}", footprint.__geo_interface__, box, moment, properties)
        for n, band in enumerate([*bands, "scl"]):
            values = (
                np.full((24, 24), 4, np.uint8) if band == "scl" else counts((24, 24), [month, n])
            )
            write(folder / item.id / f"{band}.tif", values, 200, **common)
            fields = {} if band == "scl" else scaled | {"eo:bands": [{"name": band}]}
            href = f"{url}/{item.id}/{band}.tif"
            item.add_asset(band, pystac.Asset(href, None, None, pystac.MediaType.COG, [], fields))
        items.append(item.to_dict())
    classes = ("core", "item-search", "item-search#query")
    root = pystac.Catalog("api", "Simulated").to_dict() | {
        "conformsTo": [f"https://api.stacspec.org/v1.0.0/{name}" for name in classes],
        "links": [
            {
                "rel": "search",
                "href": f"{url}/search",
                "type": "application/geo+json",
                "method": "POST",
            }
        ],
    }
    Path(folder, "v1").write_text(json.dumps(root))
    Path(folder, "search").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
