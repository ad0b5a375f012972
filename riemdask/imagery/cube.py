"""Open scenes or a zarr store as one lazy cube."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from riemdask.errors import InputError
from riemdask.imagery.scenes import open_scenes
from riemdask.imagery.stores import open_store
from riemdask.storage.atomic import Location, is_zarr

_RASTERS = (".tif", ".tiff", ".jp2", ".vrt")
_SIDECARS = (".xml", ".ovr", ".msk", ".tfw", ".prj")


def open_cube(
    source: Location | Sequence[Location],
    *,
    masks: Location | Sequence[Location] | None = None,
    clear: Sequence[int] = (0,),
    bands: Sequence[str] | None = None,
    nodata: float | None = None,
    tile: int | tuple[int, int] | None = None,
) -> xr.DataArray:
    """Open image time series as a lazy DataArray (time, band, y, x), with NaN where missing.

    No pixel is read. Scales and offsets that the files state are applied.

    Parameters
    ----------
    source
        A zarr store with one variable; or a pattern, folder or list of rasters on one grid, each
        with all bands of one date and with that date in its name (YYYY-MM-DD or YYYYMMDD).
    masks
        A pattern, folder or list of one mask raster per date.
    clear
        The mask values of usable pixels.
    bands
        The bands to take; or, if the files do not name their bands, the names to give them.
    nodata
        The stored value of missing pixels, in place of the files' own tag.
    tile
        The height and width of a task's window; by default, planned from the files' blocks.
    """
    paths = _expand(source)
    size = (tile, tile) if isinstance(tile, int) else tile
    if size and min(size) < 1:
        raise InputError(f"A tile cannot be {size} pixels. Give positive sizes.")
    if not any(map(is_zarr, paths)):
        mask_paths = [] if masks is None else _expand(masks)
        scenes = [path for path in paths if path not in mask_paths] or paths
        return open_scenes(scenes, mask_paths, clear, bands, nodata, size)
    if len(paths) > 1 or masks is not None:
        raise InputError("A zarr store is opened alone: pass no other source and no masks.")
    return open_store(paths[0], bands, nodata, size)


def _expand(sources: Location | Sequence[Location]) -> list[str]:
    """Absolute paths, because workers may run in another folder."""
    paths: list[str] = []
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if "://" in str(source):
            paths.append(str(source))
            continue
        path = Path(source).expanduser().absolute()
        if path.is_dir() and not is_zarr(path):
            found = [p for p in path.iterdir() if p.suffix.lower() in _RASTERS and p.name[0] != "."]
        elif path.exists():
            found = [path]
        else:
            matches = glob.glob(os.path.expanduser(source), recursive=True)  # noqa: PTH111, PTH207
            found = [Path(match).absolute() for match in matches]
        if not found:
            raise InputError(f"No raster or zarr store matches {source}. Check the path.")
        paths += [str(p) for p in sorted(found) if p.suffix.lower() not in _SIDECARS]
    if not paths:
        raise InputError("No raster is given. Pass a pattern, a folder or a list of files.")
    return list(dict.fromkeys(paths))
