"""Choose the grid of a cube, and the part of it that is wanted."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas
import numpy as np
import shapely
from affine import Affine
from odc.geo import CRS, geom
from odc.geo.geobox import GeoBox
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import CRSError
from rasterio.warp import transform_bounds

from riemdask.arrays import Array
from riemdask.errors import InputError, require
from riemdask.imagery.archives.layers import File
from riemdask.imagery.archives.request import Request
from riemdask.imagery.grid import (
    Window,
    describe,
    overlap,
    part_of,
    pixel_size,
    projected,
    same_grid,
    shift_of,
    whole,
    window_around,
)
from riemdask.storage.locations import redacted

_LONGEST_SIDE = 2_000_000
_MOST_PIXELS = 10**11


@dataclass(frozen=True)
class Area:
    """An area of interest."""

    shape: geom.Geometry
    clips: bool
    """Whether pixels outside the shape are missing. Else it only bounds the grid."""

    @cached_property
    def in_degrees(self) -> Any:
        return projected(self.shape, "EPSG:4326").geom

    def window_in(self, grid: GeoBox) -> Window | None:
        """The pixels of a grid that hold the area, if it reaches any."""
        return overlap(whole(grid), window_around(grid, self._near(grid)))

    def outline(self, grid: GeoBox) -> Any:
        """The polygons in columns and rows of a grid, if they clip."""
        if not self.clips:
            return None
        shape = projected(self._near(grid), grid.crs).geom
        return shapely.transform(shape, lambda xy: np.column_stack(~grid.transform @ tuple(xy.T)))

    def _near(self, grid: GeoBox) -> geom.Geometry:
        """A continent cannot be projected into a UTM zone, but its part around a grid can."""
        crs = self.shape.crs
        if not (crs and crs.geographic and grid.crs and grid.crs.projected):
            return self.shape
        west, south, east, north = transform_bounds(grid.crs.wkt, crs.wkt, *grid.boundingbox)
        if not -math.inf < west < east < math.inf:
            return self.shape
        around = shapely.box(west - 0.1, south - 0.1, east + 0.1, north + 0.1)
        return geom.Geometry(self.shape.geom & around, crs)


def outside(outline: Any, window: Window) -> Array:
    """Which pixels of a window have their centre outside an `Area.outline`."""
    rows, columns = window
    near = outline & shapely.box(columns.start - 1, rows.start - 1, columns.stop + 1, rows.stop + 1)
    shapely.prepare(near)
    y, x = np.ogrid[rows, columns]
    inside: Array = shapely.intersects_xy(near, x + 0.5, y + 0.5)
    return ~inside


def area_of(aoi: Any, crs: CRS | None) -> Area | None:
    """Four numbers are degrees if they can be, and else in `crs`."""
    if aoi is None:
        return None
    if isinstance(aoi, str | os.PathLike):
        try:
            aoi = geopandas.read_file(aoi)
        except (DataSourceError, DataLayerError) as error:
            raise InputError(f"Cannot read the area of interest: {redacted(error)}") from None
    if isinstance(aoi, geopandas.GeoDataFrame | geopandas.GeoSeries):
        shape = aoi.geometry.force_2d().make_valid().union_all()
        require(
            aoi.crs is not None and not shape.is_empty,
            "The area of interest is empty or has no CRS. Give it a shape and a CRS.",
        )
        return Area(geom.Geometry(shape, aoi.crs), clips=shape.area > 0)
    require(
        isinstance(aoi, Sequence | np.ndarray)
        and np.shape(aoi) == (4,)
        and np.asarray(aoi).dtype.kind in "iuf"
        and np.isfinite(aoi).all()
        and aoi[0] < aoi[2]
        and aoi[1] < aoi[3],
        "The area of interest must be a vector file, or west, south, east and north in this order.",
    )
    degrees = (np.abs(aoi) <= (180, 90, 180, 90)).all()
    require(
        degrees or (crs is not None and crs.projected),
        f"The area of interest {list(aoi)} is not in degrees. Give longitudes and latitudes.",
    )
    west, south, east, north = map(float, aoi)
    return Area(geom.box(west, south, east, north, "EPSG:4326" if degrees else crs), clips=False)


def crs_of(stated: Any) -> CRS | None:
    try:
        return None if stated is None else CRS(int(stated) if str(stated).isdigit() else stated)
    except CRSError, ValueError:
        raise InputError(f"{stated!r} is no CRS. Write it like EPSG:32633.") from None


def require_places(files: Sequence[File], request: Request) -> None:
    """Files with no CRS can only be stacked as they are."""
    for file in (file for file in files if file.grid.crs is None):
        other = next((other for other in files if not same_grid(other.grid, file.grid)), None)
        if other:
            raise _two_grids(file, other, "Assign a CRS to the files that have none.")
        require(
            not request.has_grid and request.aoi is None,
            f"{file.name} has no CRS, so it cannot be put on a grid or cut to an area. Assign one.",
        )
        return


def grid_for(
    files: Sequence[File], like: GeoBox | None, area: Area | None, request: Request
) -> GeoBox:
    """The grid that is stated; or else the finest of the files, extended to hold them all."""
    owners = {file.grid: file for file in reversed(files)}
    grid = like or _lattice(files, owners, request)
    window = whole(grid)
    if like is None and grid.crs:
        spans = [span for own in owners if (span := window_around(grid, own.extent))]
        require(bool(spans), f"The scenes lie outside {request.crs}. Choose another CRS.")
        rows, columns = (
            slice(min(span.start for span in axis), max(span.stop for span in axis))
            for axis in zip(*spans, strict=True)
        )
        window = rows, columns
    grid = part_of(grid, window)
    if area:
        if not (wanted := area.window_in(grid)):
            raise InputError(f"The area of interest misses the grid ({describe(grid)}). Check it.")
        grid = part_of(grid, wanted)
    require(
        max(grid.shape) <= _LONGEST_SIDE and grid.height * grid.width <= _MOST_PIXELS,
        f"The cube would have {describe(grid)}. The resolution is in the unit of the CRS: "
        "give a coarser one, or a smaller area with aoi= (--aoi).",
    )
    return grid


def _lattice(files: Sequence[File], owners: dict[GeoBox, File], request: Request) -> GeoBox:
    """A grid with the right pixels, whatever its extent."""
    counts = Counter(file.grid for file in files)
    commonest = counts.most_common(1)[0][0]
    crs = crs_of(request.crs) or commonest.crs
    native = [grid for grid, _ in counts.most_common() if grid.crs == crs]
    if request.crs is None and (others := [grid for grid in counts if grid not in native]):
        example = f"EPSG:{crs.epsg}" if crs and crs.epsg else "EPSG:32633"
        remedy = f"State the cube's CRS with crs= (--crs {example}), or its grid with like=."
        raise _two_grids(owners[others[0]], owners[commonest], remedy)
    if native or crs is None:
        finest = min(native, key=lambda grid: np.float32(pixel_size(grid)))
    else:
        own = min((grid for grid in counts if grid.crs == commonest.crs), key=pixel_size)
        finest = own.to_crs(crs)
    if not (size := request.resolution):
        for other in () if request.has_grid else native:
            same_size = np.allclose(other.transform[:5:4], finest.transform[:5:4], 1e-6, 0)
            if same_size and not shift_of(finest, other):
                remedy = "State the cube's grid with like= (--like) or resolution= (--resolution)."
                raise _two_grids(owners[other], owners[finest], remedy)
        return finest
    require(
        not (crs and crs.geographic) or size < max(1, 1000 * pixel_size(finest)),
        f"The resolution is in degrees for this CRS, and {size:g} is too coarse. "
        f"The scenes have about {pixel_size(finest):.2g}.",
    )
    # Keep the corners of the files' own pixels, so that as few as possible are resampled.
    nearest = min(native, key=lambda grid: abs(pixel_size(grid) - size), default=None)
    west, north = (nearest.boundingbox.left, nearest.boundingbox.top) if nearest else (0, 0)
    return GeoBox((1, 1), Affine(size, 0, west, 0, -size, north), crs)


def _two_grids(file: File, other: File, remedy: str) -> InputError:
    return InputError(
        f"{file.name} is on another grid ({describe(file.grid)}) than "
        f"{other.name} ({describe(other.grid)}). {remedy}"
    )
