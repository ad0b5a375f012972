"""Cloud Optimized GeoTIFFs of a map's layers, written tile by tile."""

import colorsys
import json
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window as RasterWindow

from riemdask.arrays import Array
from riemdask.engine.execution import Window
from riemdask.imagery.grid import grid_of

type Sink = Callable[[Window, Mapping[str, Array]], None]

BLOCK = 512
_GDAL_CACHE_BYTES = 128 * 2**20
_EXTRA_SAMPLES = 338  # The TIFF tag that says what the bands after the first are.
_COLOURS = (
    "e6b422", "2e7d32", "9ccc65", "d9603b", "4f83cc", "8e5ea2",
    "8d6e63", "f2a6c0", "26a69a", "9e9e9e", "1a3e72", "c2185b",
)  # fmt: skip


def class_colours(count: int) -> list[tuple[int, ...]]:
    """A distinct (red, green, blue) of 0 to 255 for each class."""
    colours = [tuple(bytes.fromhex(colour)) for colour in _COLOURS[:count]]
    for code in range(len(colours), count):
        rgb = colorsys.hsv_to_rgb(
            code * 0.381966 % 1, 0.45 + 0.25 * (code % 3), 0.95 - 0.3 * (code % 2)
        )
        colours.append(tuple(round(255 * part) for part in rgb))
    return colours


@dataclass(frozen=True)
class Cog:
    """Layers of a map as bands. Fractions are stored in percent."""

    result: xr.Dataset
    layers: list[str]
    tags: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, result: xr.Dataset, *layers: str, **tags: Any) -> Self:
        return cls(result, [name for name in layers if name in result], result.attrs | tags)

    @contextmanager
    def writer(self, path: Path) -> Iterator[Sink]:
        """Tiles stream into a plain GeoTIFF, because the COG driver can only copy."""
        plain = path.with_name(f"plain-{path.name}")
        # Any resampling but the mode would invent classes in the overviews.
        resampling = "average" if self.layers == ["probability"] else "mode"
        options = {"compress": "deflate", "overview_resampling": resampling, "bigtiff": "if_safer"}
        try:
            with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
                with self._created(plain) as raster:
                    yield lambda window, tile: raster.write(
                        self._bands(tile), window=RasterWindow.from_slices(*window)
                    )
                _check_complete(plain)
                rasterio.shutil.copy(plain, path, driver="COG", blocksize=BLOCK, **options)
                _check_complete(path)
            if "label" in self.layers:
                _unmark_alpha(path)
        except (RasterioError, CPLE_BaseError) as error:
            raise OSError(
                f"Cannot write {path.name}: {error.__cause__ or error}. Is the disk full?"
            ) from None
        finally:
            plain.unlink(missing_ok=True)

    @property
    def _dtype(self) -> np.dtype:
        return self.result["label"].dtype if "label" in self.layers else np.dtype(np.uint8)

    def _bands(self, tile: Mapping[str, Array]) -> Array:
        nodata, bands = np.iinfo(self._dtype).max, []
        for values in (tile[name] for name in self.layers):
            if values.dtype.kind == "f":
                values = np.nan_to_num(np.rint(100 * values), nan=nodata)
            bands.append(values.astype(self._dtype).reshape(-1, *values.shape[-2:]))
        return np.concatenate(bands)

    def _created(self, path: Path) -> Any:
        label = self.result["label"]
        grid, classes = grid_of(label), label.attrs["classes"]
        bands = [
            (str(name), "percent" if self.result[layer].dtype.kind == "f" else "")
            for layer in self.layers
            for name in (classes if layer == "probability" else [layer])
        ]
        has_labels = "label" in self.layers
        profile: dict[str, Any] = {
            "driver": "GTiff", "count": len(bands), "dtype": self._dtype,
            "nodata": label.attrs["nodata"] if has_labels else 255,
            "width": grid.width, "height": grid.height, "transform": grid.transform,
            "crs": grid.crs and grid.crs.wkt, "tiled": True, "interleave": "band",
            "photometric": "palette" if has_labels else "minisblack", "bigtiff": "if_safer",
        }  # fmt: skip
        path.unlink(missing_ok=True)
        raster = rasterio.open(path, "w", **profile)
        raster.descriptions, raster.units = zip(*bands, strict=True)
        raster.update_tags(**self.tags)
        if has_labels:
            raster.write_colormap(1, dict(enumerate(class_colours(len(classes)))))
            raster.update_tags(classes=json.dumps(classes))
            raster.update_tags(1, **{f"class_{code}": name for code, name in enumerate(classes)})
        return raster


def _unmark_alpha(path: Path) -> None:
    """GDAL's copy marks the band after a palette as alpha, so a GIS would fade the map by it.

    No option prevents that, and an update through GDAL would break the layout of the COG.
    """
    with path.open("r+b") as file:
        order = "<" if file.read(2) == b"II" else ">"

        def read(fields: str) -> tuple[int, ...]:
            return struct.unpack(order + fields, file.read(struct.calcsize(order + fields)))

        count, offset = ("Q", "Q") if read("H") == (43,) else ("H", "I")  # BigTIFF, or classic.
        width = struct.calcsize(order + offset)
        file.seek(width)
        while directory := read(offset)[0]:  # The image, then each overview.
            file.seek(directory)
            for _ in range(read(count)[0]):
                if read(f"HH{offset}{offset}")[0] == _EXTRA_SAMPLES:
                    file.seek(-width, os.SEEK_CUR)
                    file.write(bytes(width))


def _check_complete(path: Path) -> None:
    """GDAL does not raise if the disk fills up while it closes a file."""
    with rasterio.open(path) as raster:
        size = path.stat().st_size
        for band in raster.indexes:
            for (row, column), _ in raster.block_windows(band):
                start, length = (
                    int(raster.get_tag_item(f"BLOCK_{kind}_{column}_{row}", "TIFF", band) or 0)
                    for kind in ("OFFSET", "SIZE")
                )
                if not length or start + length > size:
                    raise RasterioError("a block is missing")
