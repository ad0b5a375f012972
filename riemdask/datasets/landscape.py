"""The fields of a simulated region, and the class of each."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox

from riemdask.arrays import Array
from riemdask.engine.reduction import uniform
from riemdask.errors import InputError
from riemdask.imagery.grid import grid_coords, grid_of
from riemdask.imagery.source import Source

_FIELD = 22
_ROW = 2**24


class Region(NamedTuple):
    """A simulated region. All three arrays are lazy."""

    cube: xr.DataArray
    """(time, band, y, x), NaN under clouds."""
    truth: xr.DataArray
    """(y, x): each pixel's place in the attribute `classes`."""
    fields: xr.DataArray
    """(y, x): a number per field."""

    def polygons(self) -> Any:
        """A GeoDataFrame of the fields, with their `label`. It computes the whole region."""
        import geopandas
        from rasterio.features import shapes
        from shapely.geometry import shape

        grid = grid_of(self.fields)
        _, first, numbers = np.unique(self.fields, return_index=True, return_inverse=True)
        labels = np.array(self.truth.classes)[self.truth.to_numpy().flat[first]]
        found = shapes(numbers.astype(np.int32), transform=grid.transform)
        outlines, owners = zip(*((shape(part), int(n)) for part, n in found), strict=True)
        parts = geopandas.GeoDataFrame(
            {"field": owners, "label": labels[list(owners)]},
            geometry=list(outlines),
            crs=str(grid.crs),
        )
        return parts.dissolve("field")


@dataclass(eq=False)
class Landscape(Source):
    """Pixels that depend on their position and the seed alone."""

    shape: tuple[int, int, int, int]
    _: KW_ONLY
    seed: int
    tile: Any = None

    classes: ClassVar[tuple[str, ...]]
    block = (64, 64)

    def __post_init__(self) -> None:
        if isinstance(self.tile, int):
            self.tile = self.tile, self.tile

    def region(self, coords: dict[str, Any]) -> Region:
        """The cube with these coordinates of time and band, on a grid of 10 m."""
        shape = self.shape[2:]
        if not 0 < min(shape) <= max(shape) < _ROW // 4:
            raise InputError(f"Simulate at least one pixel, and under {_ROW // 4:,} a side.")
        grid = grid_coords(GeoBox(shape, Affine(10, 0, 200_000, 0, -10, 6_850_000), "EPSG:2154"))
        cube = self.cube({**coords, **grid})
        rows, columns = (da.arange(sum(sizes), chunks=(sizes,)) for sizes in cube.data.chunks[2:])
        fields = da.blockwise(
            self.fields, "yx", rows, "y", columns, "x", dtype=np.int64, align_arrays=False
        )
        truth = fields.map_blocks(self.codes, dtype=np.uint8)
        attrs = {"classes": list(self.classes), "nodata": 255}
        return Region(
            cube,
            xr.DataArray(truth, grid, ("y", "x"), "truth", attrs),
            xr.DataArray(fields, grid, ("y", "x"), "fields"),
        )

    def _uniform(self, index: Array, stream: int) -> Array:
        return uniform(index, self.seed * 100_003 + stream)

    def fields(self, rows: Array, columns: Array) -> Array:
        """Slanted strips, each cut into fields of its own length."""
        along = (0.96 * columns + 0.28 * rows[:, None]) / _FIELD
        across = (0.96 * rows[:, None] - 0.28 * columns) / _FIELD + 0.3 * np.sin(along / 3)
        strip = np.floor(across + 0.35 * np.sin(1.7 * across)).astype(np.int64) + _ROW
        length = 0.6 + 1.6 * self._uniform(strip, 0)
        field = (along / length + self._uniform(strip, 1)).astype(np.int64)
        numbers: Array = strip * _ROW + field
        return numbers

    def codes(self, fields: Array) -> Array:
        """Each field's place in `classes`."""
        return (self._uniform(fields, 2) * len(self.classes)).astype(np.uint8)

    def pixels(self, rows: Array, columns: Array) -> Array:
        """A number for each pixel."""
        numbers: Array = rows[:, None] * _ROW + columns
        return numbers
