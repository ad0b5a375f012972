"""Where pixels lie in the world."""

import numpy as np
import odc.geo.xr
import rioxarray  # noqa: F401  (gives cubes and maps the .rio accessor that users expect)
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox

_PIXEL_FRACTION = 1e-3


def same_grid(a: GeoBox, b: GeoBox) -> bool:
    """Whether all pixels coincide, to a thousandth of their size."""
    if a.shape != b.shape or a.crs != b.crs:
        return False
    corners = [(0, 0), (a.width, 0), (0, a.height)]
    moved = [~a.transform @ (b.transform @ corner) for corner in corners]
    return bool(np.allclose(moved, corners, rtol=0, atol=_PIXEL_FRACTION))


def grid_of(array: xr.DataArray) -> GeoBox:
    """The grid that the coordinates describe; plain pixel positions if there are none."""
    grid = odc.geo.xr.ODCExtensionDa(array).geobox if {"x", "y"} <= set(array.coords) else None
    if not isinstance(grid, GeoBox):
        return GeoBox((array.sizes["y"], array.sizes["x"]), Affine.identity(), None)
    # The stored transform is exact where the coordinates have rounded, but is stale after slicing.
    for coord in array.coords.values():
        if stored := coord.attrs.get("GeoTransform"):
            exact = GeoBox(grid.shape, Affine.from_gdal(*map(float, stored.split())), grid.crs)
            if same_grid(grid, exact):
                return exact
    return grid


def grid_coords(grid: GeoBox) -> dict[str, xr.DataArray]:
    """The coordinates y, x and spatial_ref."""
    return {str(k): v for k, v in odc.geo.xr.xr_coords(grid, dims=("y", "x")).items()}


def describe(grid: GeoBox) -> str:
    """One line for messages."""
    crs = grid.crs and (f"EPSG:{grid.crs.epsg}" if grid.crs.epsg else grid.crs.proj.name)
    t = grid.transform
    return (
        f"{grid.width} × {grid.height} pixels of {abs(t.a):.6g} × {abs(t.e):.6g} "
        f"from ({t.c:.9g}, {t.f:.9g}) in {crs or 'no CRS'}"
    )
