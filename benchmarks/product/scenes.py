"""Simulated scenes and fields as files, and the usual way to read and write them."""

from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.features

import riemdask as rd
from benchmarks.forest import NODATA, write_scenes

DATES, BANDS = 31, 7


class Scenes:
    """About `pixels` pixels, in the current folder: scenes/, cube.zarr and fields.gpkg."""

    def __init__(self, pixels, n_dates=DATES, n_bands=BANDS, cloud_cover=0.2):
        height = round((pixels / 1.3) ** 0.5)
        self.shape = height, pixels // height
        self.region = rd.simulate_crops(
            self.shape, n_dates=n_dates, n_bands=n_bands, cloud_cover=cloud_cover, seed=7
        )
        self.grid = self.region.cube.odc.geobox

    @cached_property
    def paths(self):
        Path("scenes").mkdir()
        return write_scenes(self.region, Path("scenes"))

    @cached_property
    def store(self):
        rd.write_cube(self.region.cube, "cube.zarr")
        return "cube.zarr"

    @cached_property
    def fields(self):
        """A polygon per field, with its `crop` and that crop's `code`."""
        truth = self.region.truth
        numbers = np.unique(self.region.fields, return_inverse=True)[1].astype(np.int32)
        codes = np.zeros(numbers.max() + 1, int)
        codes[numbers] = truth.values
        features = [
            {"geometry": shape, "properties": {"code": codes[int(number)]}}
            for shape, number in rasterio.features.shapes(numbers, transform=self.grid.transform)
        ]
        fields = gpd.GeoDataFrame.from_features(features, str(self.grid.crs))
        fields.assign(crop=np.array(truth.classes)[fields.code]).to_file("fields.gpkg")
        return "fields.gpkg"

    def samples(self, window=None):
        cube = rd.open_cube(self.store)
        return rd.extract_samples(cube, self.region.truth, max_per_class=400, window=window)

    def burnt(self, column):
        """The fields' values of a column, or their numbers, as a raster."""
        fields = gpd.read_file(self.fields).reset_index()
        shapes = zip(fields.geometry, fields[column], strict=True)
        options = {"fill": -1, "transform": self.grid.transform, "dtype": "int32"}
        return rasterio.features.rasterize(shapes, self.shape, **options)

    def stack(self):
        """The counts (time, band, y, x), from the scenes."""
        return np.stack([read(path) for path in self.paths])

    def write_cog(self, *layers):
        options = {"crs": str(self.grid.crs), "transform": self.grid.transform, "dtype": "uint8"}
        options |= {"compress": "deflate", "overview_resampling": "mode"}
        with rasterio.open(
            "peer.tif", "w", "COG", *self.shape[::-1], len(layers), **options
        ) as cog:
            cog.write(np.reshape(layers, (-1, *self.shape)).astype(np.uint8))


def read(path):
    with rasterio.open(path) as raster:
        return raster.read()


def series(stack):
    """(pixel, band, time), with NaN under clouds."""
    values = stack.reshape(*stack.shape[:2], -1).T
    return np.where(values == NODATA, np.float32(np.nan), values)
