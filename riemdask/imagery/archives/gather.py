"""From a source and a request to a cube."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from toolz import groupby

from riemdask.errors import InputError, require
from riemdask.imagery.archives import arrays, bands, layout, provenance
from riemdask.imagery.archives.layers import Layer
from riemdask.imagery.archives.listing import expand, suffix_of
from riemdask.imagery.archives.mosaic import Mosaic
from riemdask.imagery.archives.names import Name, matches, name_of
from riemdask.imagery.archives.polsarpro import is_element, polsar_layers
from riemdask.imagery.archives.request import Request
from riemdask.imagery.archives.selection import select
from riemdask.imagery.grid import describe, grid_coords, grid_of
from riemdask.imagery.scenes import headers_of, raster_layers

type _Stores = dict[str, list[arrays.Variable]]


def gather(sources: Sequence[Any], request: Request) -> xr.DataArray:
    """See `open_cube`."""
    like = _grid_like(request.like)
    crs = like.crs if like else layout.crs_of(request.crs)
    mask_paths = expand(request.mask_files) if request.mask_files else []
    if any(_is_stac(source, request) for source in sources):
        from riemdask.imagery.archives.stac import stac_layers  # It is slow to import.

        area = layout.area_of(request.aoi, crs)
        layers = _some(stac_layers(sources, area, request))
        return _mosaic(layers, _masks(layers, mask_paths, request), like, area, request)

    paths, apart = expand(sources, request.pattern), set(mask_paths)
    paths = [path for path in paths if path not in apart] or paths
    stores = _stores(paths)
    ours = [variables[0] for variables in stores.values() if variables[0].ours]
    for variable in ours:
        provenance.check_not_twice(variable.provenance, variable.file.name, request)
    if len(paths) == len(stores) == 1 and arrays.is_ready(stores[paths[0]], request):
        return _ready(stores[paths[0]][0], request)
    if ours and request.masks is None:
        request = replace(request, masks=False)  # They were applied when the cube was written.
    names = _needed([name_of(path, request.pattern) for path in paths], request)
    layers = _some(_layers(names, stores, request))
    area = layout.area_of(request.aoi, crs or layers[0].file.grid.crs)
    cube = _mosaic(layers, _masks(layers, mask_paths, request), like, area, request)
    if earlier := [variable.provenance for variable in ours if variable.provenance]:
        cube.attrs["provenance"]["earlier"] = earlier
    return cube


def _is_stac(source: Any, request: Request) -> bool:
    if not isinstance(source, str | os.PathLike):
        require(
            type(source).__module__.startswith("pystac"),
            f"A source is a path, a URL or an object of pystac, not {type(source).__name__}.",
        )
        return True
    bare_url = str(source).startswith(("http://", "https://")) and not suffix_of(source)
    # A service may hand out rasters without an extension, but then names their date.
    api = bare_url and not name_of(str(source)).day
    return bool(request.collection) or api or suffix_of(source) in (".json", ".geojson")


def _some(layers: list[Layer]) -> list[Layer]:
    require(bool(layers), "No scene is left. Check start, end, the area and the collection.")
    return layers


def _grid_like(like: Any) -> GeoBox | None:
    if like is None or isinstance(like, GeoBox):
        return like
    if isinstance(like, xr.Dataset):
        like = next(iter(like.data_vars.values()))
    if isinstance(like, xr.DataArray):
        grid = grid_of(like)
    elif arrays.holds_arrays(path := expand(like)[0]):
        grid = arrays.variables_of(path)[0].file.grid
    else:
        grid = headers_of([path])[0].file.grid
    require(grid.crs is not None, "The grid of like= (--like) has no CRS. Assign one.")
    return grid


def _stores(paths: Sequence[str]) -> _Stores:
    return {path: arrays.variables_of(path) for path in paths if arrays.holds_arrays(path)}


def _ready(variable: arrays.Variable, request: Request) -> xr.DataArray:
    earlier = variable.provenance
    scaling = variable.scaling.restated(request.scale, request.offset)
    nodata = variable.nodata if request.nodata is None else request.nodata
    record = provenance.of_store(variable.file, scaling, nodata)
    if earlier:
        changed = scaling or request.nodata is not None
        record = record | {"earlier": [earlier]} if changed else earlier
    return arrays.open_ready(variable, request).assign_attrs(provenance=record)


def _needed(names: list[Name], request: Request) -> list[Name]:
    """Without the previews, angles and quality layers that nobody asked for."""
    keys = {bands.key_of(band) for band in (*(request.bands or ()), request.mask_layer) if band}
    return [
        name
        for name in names
        if not bands.is_extra(name.band, name.sensor)
        or bands.is_mask(name.band)
        or bands.key_of(name.band or "") in keys
    ] or names


def _layers(names: Sequence[Name], stores: _Stores, request: Request) -> list[Layer]:
    """The layers of the wanted dates."""
    kinds = groupby(lambda n: "store" if n.path in stores else is_element(n.path), names)
    layers = raster_layers([name for name in kinds.get(False, []) if request.wants(name.day)])
    layers += polsar_layers([name.path for name in kinds.get(True, [])])
    for name in kinds.get("store", []):
        layers += arrays.array_layers(name, stores[name.path], request)
    return [layer for layer in layers if request.wants(layer.day)]


def _masks(layers: list[Layer], paths: Sequence[str], request: Request) -> list[Layer]:
    """The masks in the files of `paths`, or else those among the layers."""
    if paths:
        pattern = request.pattern
        names = [name_of(p, pattern if pattern and matches(pattern, p) else None) for p in paths]
        planes = _layers(names, _stores(paths), request)
        require(bool(planes), "No mask has a date from start to end. Check the masks.")
        # Of a file with several bands, the one that is named like a mask, or else the first.
        files = groupby(lambda layer: (layer.file.path, layer.scene), planes).values()
        return [next((x for x in own if bands.is_mask(x.band)), own[0]) for own in files]
    if name := request.mask_layer:
        masks = [layer for layer in layers if layer.answers_to(name)]
        require(bool(masks), f"No raster matches {name}, nor does a layer. Check the masks.")
        return masks
    masks = [layer for layer in layers if request.finds_masks and bands.is_mask(layer.band)]
    require(
        bool(masks) or not request.masks,
        "No masks lie with the scenes. Name them with masks= (--masks).",
    )
    return masks if len(masks) < len(layers) else []  # Masks alone are opened to be looked at.


def _near(layers: list[Layer], like: GeoBox | None, area: layout.Area | None) -> list[Layer]:
    """The scenes that reach the stated grid and the area."""
    grids = {layer.file.grid for layer in layers}
    for place in filter(None, (area, layout.Area(like.extent, clips=False) if like else None)):
        grids = set(filter(place.window_in, grids))
    if not grids:
        raise InputError(
            f"No scene meets the area of interest or the stated grid. {layers[0].file.name} "
            f"has {describe(layers[0].file.grid)}. Check the place and the CRS."
        )
    scenes = {layer.scene for layer in layers if layer.file.grid in grids}
    return [layer for layer in layers if layer.scene in scenes]


def _mosaic(
    layers: list[Layer],
    masks: list[Layer],
    like: GeoBox | None,
    area: layout.Area | None,
    request: Request,
) -> xr.DataArray:
    layout.require_places([layer.file for layer in (*layers, *masks)], request)
    layers = _near(layers, like, area)
    names, scenes = select(layers, masks, request)
    files = [layer.file for scene in scenes for layer in scene.layers.values()]
    grid = layout.grid_for(files, like, area, request)
    mosaic = Mosaic(scenes, grid, area and area.outline(grid), request.resampling, request.tile)
    labels: list[Any] = names or np.arange(1, mosaic.shape[1] + 1).tolist()
    coords: dict[str, Any] = {"band": labels, **grid_coords(grid)}
    if days := sorted({scene.day for scene in scenes if scene.day}):
        coords = {"time": np.array(days, "datetime64[ns]"), **coords}
    record = provenance.of_scenes(scenes, labels, grid, mosaic.methods)
    return mosaic.cube(coords).assign_attrs(provenance=record)
