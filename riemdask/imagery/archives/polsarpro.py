"""PolSARpro folders: a file of raw floats for each real element of a Hermitian matrix."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox
from toolz import groupby

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.imagery.archives.bands import ELEMENT
from riemdask.imagery.archives.layers import File, Layer, Read
from riemdask.imagery.archives.listing import text_at
from riemdask.imagery.archives.names import date_in
from riemdask.imagery.grid import Window, pixel_size
from riemdask.imagery.polarimetry import element_names
from riemdask.imagery.scenes import headers_of

_MASK = "mask_valid_pixels"


def is_element(path: str) -> bool:
    return bool(re.fullmatch(rf"({ELEMENT}|{_MASK})\.bin", Path(path).name))


@dataclass(frozen=True, eq=False)
class _Raw(File):
    stored: str
    """The dtype with its byte order."""

    @contextmanager
    def open(self, kept: dict[Any, Array]) -> Iterator[Read]:
        def read(planes: list[int], window: Window, out: Array) -> None:
            out[:] = np.memmap(self.path, self.stored, "r", shape=self.grid.shape.yx)[window]

        yield read


def polsar_layers(paths: Sequence[str]) -> list[Layer]:
    """The layers of one kind of matrix: the largest, and T before C, which says the same."""
    folders = groupby(lambda path: path.parent, map(Path, paths))
    kinds = {folder: _kind(folder, files) for folder, files in folders.items()}
    best = max(kinds.values(), key=lambda kind: (kind[1], kind[0]), default=None)
    return [x for folder, kind in kinds.items() if kind == best for x in _layers(folder, *kind)]


def _kind(folder: Path, files: list[Path]) -> tuple[str, int]:
    """The letter and the size of a folder's matrices."""
    found = [(m[1], int(m[3])) for file in files if (m := re.fullmatch(ELEMENT, file.stem))]
    if not found:
        raise InputError(f"{folder} holds no matrices. Pass a C2, C3 or T3 folder.")
    letter, size = max(found)
    return letter, max(size, 2)


def _layers(folder: Path, letter: str, size: int) -> list[Layer]:
    paths = [folder / f"{name}.bin" for name in element_names(letter, size)]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(f"{folder} lacks {', '.join(missing)}. Supply the whole matrix.")
    paths += [mask for mask in [folder / f"{_MASK}.bin"] if mask.is_file()]
    headers = {
        path: text_at(f"{path}.hdr") or text_at(str(path.with_suffix(".hdr"))) for path in paths
    }
    grid = _grid(folder, [str(path) for path in paths if headers[path]])
    day = next(filter(None, (date_in(part) for part in reversed(folder.parts[-3:]))), None)
    layers = []
    for path in paths:
        if path.stat().st_size != 4 * grid.height * grid.width:
            raise InputError(
                f"{path} has {path.stat().st_size:,} bytes, not the {grid.height} × {grid.width} "
                "floats of its folder. Fetch or export it again."
            )
        stored = ">f4" if re.search(r"byte order\s*=\s*1", headers[path] or "") else "<f4"
        file = _Raw(str(path), grid, np.dtype(np.float32), (1, grid.width), stored)
        # A power is zero only outside the swath.
        nodata = 0 if re.fullmatch(r"[CT](\d)\1", path.stem) else None
        layers.append(Layer(file, 0, str(folder), day, path.stem, nodata))
    return layers


def _grid(folder: Path, described: list[str]) -> GeoBox:
    """Often just one header has the map position, and others a dummy at the origin."""
    grids = [header.file.grid for header in headers_of(described)]
    for grid in grids:
        if grid.crs and (pixel_size(grid), grid.transform.c, grid.transform.f) != (1, 0, 0):
            return grid
    config = re.search(r"Nrow\s+(\d+)\W+Ncol\s+(\d+)", text_at(str(folder / "config.txt")) or "")
    if not config and not grids:
        raise InputError(f"{folder} has neither config.txt nor ENVI headers. Supply either.")
    shape = (int(config[1]), int(config[2])) if config else grids[0].shape
    return GeoBox(shape, Affine.identity(), None)
