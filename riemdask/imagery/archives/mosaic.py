"""Read a tile of many scenes: mask, scale, resample, and merge those of one day."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
from odc.geo.geobox import GeoBox

from riemdask.arrays import Array
from riemdask.engine.planning import plan_tile
from riemdask.imagery.archives import warp
from riemdask.imagery.archives.bands import is_class
from riemdask.imagery.archives.layers import File, Layer, Read
from riemdask.imagery.archives.layout import outside
from riemdask.imagery.archives.masks import Rule
from riemdask.imagery.archives.selection import Scene
from riemdask.imagery.grid import Window, overlap, part_of, shape_of, shift_of, whole, within
from riemdask.imagery.source import Source

type _Reads = Callable[[File], Read]

_FLOAT_FLOOR = -3e38
"""Programs mark missing floats by the lowest value, often without a tag that GDAL can hold."""


@dataclass(frozen=True)
class _Run:
    """Bands that follow each other in the cube, and are read from one file in one call."""

    file: File
    planes: list[int]
    places: slice
    nodata: float | None
    scaling: Array | None
    """Scales and offsets, (2, band, 1, 1)."""
    method: str | None
    """How they are resampled; None if their pixels line up with the cube's."""

    def load(self, read: Read, window: Window, out: Array, fill: float) -> None:
        """Read scaled values, with `fill` for nodata."""
        read(self.planes, window, out)
        if self.nodata is not None and self.nodata != fill:
            np.copyto(out, fill, where=out == self.nodata)
        if self.file.dtype.kind == "f":
            np.copyto(out, fill, where=out < _FLOAT_FLOOR)
        if self.scaling is not None:
            out *= self.scaling[0]
            out += self.scaling[1]


@dataclass(frozen=True)
class _Plan:
    """How to read one scene."""

    runs: list[_Run]
    places: list[int]
    mask: tuple[File, int, Rule] | None
    aligned: bool

    @classmethod
    def of(cls, scene: Scene, grid: GeoBox, dtype: np.dtype, resampling: str | None) -> Self:
        def treatment(layer: Layer) -> tuple[File, float | None, str | None]:
            return layer.file, _stored_nodata(layer), _method(layer, grid, resampling)

        runs, count = [], 0
        for (file, nodata, method), run in itertools.groupby(scene.layers.values(), treatment):
            layers = list(run)
            pairs = np.array([(x.scaling.scale, x.scaling.offset) for x in layers]).T
            scaled = any(layer.scaling for layer in layers)
            scaling = pairs[..., None, None].astype(dtype) if scaled else None
            places = slice(count, count := count + len(layers))
            runs.append(_Run(file, [x.plane for x in layers], places, nodata, scaling, method))
        mask = (
            (scene.mask.file, scene.mask.plane, scene.rule) if scene.mask and scene.rule else None
        )
        aligned = not any(run.method for run in runs) and (not mask or shift_of(grid, mask[0].grid))
        return cls(runs, list(scene.layers), mask, bool(aligned))


def _method(layer: Layer, grid: GeoBox, stated: str | None) -> str | None:
    if shift_of(grid, layer.file.grid):
        return None
    if is_class(layer.band):
        return "nearest"
    return stated or ("average" if warp.coarsening(layer.file.grid, grid) > 1.4 else "bilinear")


def _stored_nodata(layer: Layer) -> float | None:
    """The nodata value as the file's dtype holds it; None if no pixel can have it."""
    nodata, dtype = layer.nodata, layer.file.dtype
    if nodata is None or math.isnan(nodata):
        return None
    if dtype.kind in "iu":
        held = np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max and nodata % 1 == 0
        return int(nodata) if held else None
    with np.errstate(over="ignore"):
        return float(dtype.type(nodata).real)


class Mosaic(Source):
    """Scenes on one grid, a date for each day.

    `outline` is that of an `Area`, or None.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        grid: GeoBox,
        outline: Any,
        resampling: str | None,
        tile: tuple[int, ...] | None,
    ) -> None:
        layers = [layer for scene in scenes for layer in scene.layers.values()]
        grids = {layer.file.grid for layer in layers}
        complete = all(shift_of(own, grid) and _place(grid, own) == whole(grid) for own in grids)
        merged = len({scene.day for scene in scenes}) < len(scenes)
        gaps = not complete or merged or outline is not None or any(x.mask for x in scenes)
        self.grid, self.outline, self.tile = grid, outline, tile
        self.dtype, self.nodata = _storage(layers, gaps)
        self.days = [
            [_Plan.of(scene, grid, self.dtype, resampling) for scene in of_day]
            for _, of_day in itertools.groupby(scenes, lambda scene: scene.day)
        ]
        bands = 1 + max(place for scene in scenes for place in scene.layers)
        self.shape = (len(self.days), bands, grid.height, grid.width)
        self.block = min(layers, key=lambda x: warp.coarsening(grid, x.file.grid)).file.block
        coarsest = max(1, *(warp.coarsening(own, grid) for own in grids))
        self.cell = warp.cell_side(coarsest)
        if not tile and not all(plan.aligned for plans in self.days for plan in plans):
            self.tile = self._whole_cells(coarsest)

    @property
    def paths(self) -> list[str]:
        plans = [plan for plans in self.days for plan in plans]
        masks = [plan.mask[0].path for plan in plans if plan.mask]
        return masks + [run.file.path for plan in plans for run in plan.runs]

    @property
    def methods(self) -> list[str]:
        """The kinds of resampling in use."""
        runs = (run for plans in self.days for plan in plans for run in plan.runs)
        return sorted({run.method for run in runs if run.method})

    def _whole_cells(self, coarsest: float) -> tuple[int, ...]:
        """A tile of whole cells, so that none is warped twice."""
        cell_bytes = math.prod(self.shape[:2]) * self.dtype.itemsize * (self.cell * coarsest) ** 2
        shape = [math.ceil(size / self.cell) for size in self.shape[2:]]
        block = [math.ceil(size / coarsest / self.cell) for size in self.block]
        return tuple(count * self.cell for count in plan_tile(shape, block, int(cell_bytes)))

    def read(self, rows: slice, columns: slice) -> Array:
        window = rows, columns
        fill = 0 if self.dtype.kind in "iu" and math.isnan(self.nodata) else self.nodata
        fill = int(fill) if self.dtype.kind in "iu" else fill
        tile = np.full((*self.shape[:2], *shape_of(window)), fill, self.dtype)
        unwanted = None if self.outline is None else outside(self.outline, window)
        if unwanted is not None and unwanted.all():
            return tile
        reader = _Reader(self.grid, window, self.cell, fill)
        for plans, values in zip(self.days, tile, strict=True):
            self._read_day(reader, plans, values)
        if unwanted is not None:
            np.copyto(tile, fill, where=unwanted)
        return tile

    def _read_day(self, reader: _Reader, plans: list[_Plan], values: Array) -> None:
        plans = [plan for plan in plans if reader.meets(plan)]
        for plan in plans:
            if plan is plans[0] and len(plan.places) == len(values):
                reader.read(plan, values)
                continue
            old = values[plan.places]
            # All bands of a pixel come from one scene: the first that has them all.
            if (had := self._valid(old)).all():
                continue
            new = np.full_like(old, reader.fill)
            reader.read(plan, new)
            better = ~had.all(axis=0) & (self._valid(new).all(axis=0) | ~had.any(axis=0))
            values[plan.places] = np.where(better, new, old)

    def _valid(self, values: Array) -> Array:
        valid: Array = ~np.isnan(values) if math.isnan(self.nodata) else values != self.nodata
        return valid


def _storage(layers: Sequence[Layer], gaps: bool) -> tuple[np.dtype, float]:
    """The dtype and nodata of a tile: the files' own integers, if they can say what is missing."""
    dtype = np.result_type(*{layer.file.dtype for layer in layers})
    fills = {_stored_nodata(layer) for layer in layers}
    if dtype.kind in "iu" and len(fills) == 1 and not any(layer.scaling for layer in layers):
        (fill,) = fills
        if fill is not None or not gaps:
            return dtype, math.nan if fill is None else float(fill)
    return np.result_type(dtype, np.float32), math.nan


class _Reader:
    """Reads scenes into one tile, opening each file once, and only if it is needed."""

    def __init__(self, grid: GeoBox, window: Window, cell: int, fill: float) -> None:
        self.window, self.fill = window, fill
        self.tile = part_of(grid, window)
        self.cells = [(own, part_of(grid, own)) for own in warp.cells(grid, window, cell)]
        self.kept: dict[Any, Array] = {}
        self.warp = cache(warp.Warp)

    def meets(self, plan: _Plan) -> bool:
        return not plan.aligned or any(_source(run.file, self.tile) for run in plan.runs)

    def read(self, plan: _Plan, out: Array) -> None:
        """Write a scene's bands into `out`, which holds `fill`."""
        with ExitStack() as files:
            reads = cache(lambda file: files.enter_context(file.open(self.kept)))
            if plan.aligned:
                self._read_piece(plan, reads, self.tile, out)
                return
            for cell, grid in self.cells:
                piece = np.full((len(out), *grid.shape), self.fill, out.dtype)
                self._read_piece(plan, reads, grid, piece)
                shared = overlap(cell, self.window) or cell
                out[:, *within(self.window, shared)] = piece[:, *within(cell, shared)]

    def _read_piece(self, plan: _Plan, reads: _Reads, piece: GeoBox, out: Array) -> None:
        runs = [(run, *found) for run in plan.runs if (found := _source(run.file, piece))]
        hidden = plan.mask and cache(partial(self._hidden, *plan.mask, reads))
        if not runs or (hidden and hidden(piece, "nearest").all()):
            return
        for run, window, source in runs:
            if run.method is None:
                place = _place(piece, source)
                run.load(reads(run.file), window, out[run.places, *place], self.fill)
                continue
            values = np.empty((len(run.planes), *source.shape), np.result_type(out, np.float32))
            run.load(reads(run.file), window, values, math.nan)
            if hidden:  # Before resampling, or clouds would bleed into their neighbours.
                np.copyto(values, np.nan, where=hidden(source, "min"))
            values = self.warp(source, piece)(values, run.method)
            if out.dtype.kind in "iu":
                np.copyto(values.round(out=values), self.fill, where=np.isnan(values))
            out[run.places] = values
        if hidden:
            np.copyto(out, self.fill, where=hidden(piece, "nearest"))

    def _hidden(
        self, file: File, plane: int, rule: Rule, reads: _Reads, grid: GeoBox, method: str
    ) -> Array:
        """The pixels of a grid that a mask hides or does not cover.

        Of several mask pixels in one, "nearest" takes the middle one, and "min" needs them all.
        """
        hidden = np.ones(grid.shape, bool)
        if not (found := _source(file, grid)):
            return hidden
        window, source = found
        codes = np.empty((1, *source.shape), file.dtype)
        reads(file)([plane], window, codes)
        own = rule.hides(codes)
        if shift_of(file.grid, grid):
            hidden[_place(grid, source)] = own[0]
        elif method == "nearest" or warp.coarsening(file.grid, grid) <= 1:
            hidden = self.warp(source, grid).nearest(own, True)[0]
        else:
            hidden = self.warp(source, grid)(own.astype(np.float32), method)[0] != 0
        return hidden


def _source(file: File, grid: GeoBox) -> tuple[Window, GeoBox] | None:
    """The window of a file that a grid needs, and its own grid."""
    window = warp.reach(file.grid, grid)
    return (window, part_of(file.grid, window)) if window else None


def _place(grid: GeoBox, other: GeoBox) -> Window:
    """The pixels of a grid that another covers, whose pixels line up with them."""
    return warp.reach(grid, other) or (slice(0, 0), slice(0, 0))
