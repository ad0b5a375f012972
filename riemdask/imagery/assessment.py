"""How right a map is, and how much of each class there truly is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import InputError, listed
from riemdask.imagery.areas import MAX_CLASSES, Census, take_census
from riemdask.imagery.grid import describe, grid_of
from riemdask.imagery.labels import NO_FEATURE, labelled_pixels
from riemdask.imagery.map_files import open_map
from riemdask.imagery.samples import series_at
from riemdask.imagery.source import tiled
from riemdask.stats.accuracy import UNKNOWN, Estimate, StratifiedSample
from riemdask.stats.blocks import spatial_blocks
from riemdask.storage.cells import spelling_key
from riemdask.storage.locations import Location, redacted

_FEW_UNITS = 30
_CELLS = 1024


@dataclass(frozen=True, eq=False)
class Assessment:
    """What `assess` finds. `format_report` and `write_report` present it."""

    overall: Estimate
    """The share of the mapped area that is right: `value`, `standard_error`, `low` and `high`."""
    classes: pd.DataFrame = field(repr=False)
    """A row per class: `mapped_area`, `samples` and independent `units` in it, and `users`,
    `producers` and `area`, each with `_se`, `_low` and `_high`."""
    confusion: pd.DataFrame = field(repr=False)
    """The number of reference pixels: the map's classes down, the reference's across."""
    proportions: pd.DataFrame = field(repr=False)
    """The same matrix in estimated shares of the area."""
    area_unit: str
    """``"ha"``, or ``"pixels"`` for a map with no CRS."""
    level: float
    """The confidence level of the intervals."""
    notes: list[str]
    """What limits these estimates."""
    source: str
    """The map's name and grid."""
    quick_look: Array = field(repr=False)
    """A small north-up copy of the map: places in `classes`, or −1."""
    aspect: float = field(repr=False)
    """The map's width over its height."""
    provenance: str | None = field(repr=False)
    """JSON that says how the map was made, if the map has it."""


def assess(
    result: xr.Dataset | xr.DataArray | Location,
    labels: Any,
    *,
    label: str | None = None,
    layer: str | None = None,
    ignore: Sequence[Any] = (),
    level: float = 0.95,
) -> Assessment:
    """Estimate a map's accuracy and the true area of each class, after Olofsson et al. (2014).

    Each class of the map is a stratum, weighted by its area: see `StratifiedSample`. The estimates
    are unbiased if the reference was drawn at random, over the whole map or within each of its
    classes, and was not used in training.

    Parameters
    ----------
    result
        A COG or zarr store, the Dataset of `predict_map`, or any raster of class numbers.
    labels, label, layer, ignore
        The reference, as in `extract_samples`. The independent unit of the intervals is a point, a
        whole polygon, or a block of a raster. Classes are matched whatever their case, and whether
        numbers are stored as text or not.
    level
        The confidence level.
    """
    if not 0 < level < 1:
        raise InputError(
            f"The confidence level is {level}. Give one between 0 and 1, such as 0.95."
        )
    name = "map"
    if not isinstance(result, xr.Dataset | xr.DataArray):
        name, result = Path(redacted(result)).name, open_map(result)
    codes = result if isinstance(result, xr.DataArray) else result.get("label")
    if codes is None or set((codes := _flat(codes)).dims) != {"y", "x"}:
        raise InputError("Expected a map: the Dataset of predict_map, or a DataArray (y, x).")
    cube = tiled(codes.expand_dims(["time", "band"]))
    grid = grid_of(cube)
    records, design = _compare(cube, labelled_pixels(labels, label, grid, layer, ignore))
    on_map = records[records["code"].notna()]
    if on_map.empty:
        raise InputError("The map has no label at any reference pixel. Give labels of its area.")

    census = take_census(cube[0, 0])
    mapped = _names(codes.attrs.get("classes"), census)
    classes, true = _match(mapped.tolist(), on_map["label"])
    areas = np.zeros(len(classes))
    areas[mapped.index.get_indexer(census.areas.index)] = census.areas
    strata = mapped.index.get_indexer(on_map["code"])
    counts = on_map["count"].to_numpy()
    sample = StratifiedSample(on_map["unit"].to_numpy(), strata, true, counts, areas, level)

    index = pd.Index(classes, dtype=object, name="class")
    table = _by_class(sample, areas).set_axis(index)
    axes = index.rename("map"), index.rename("reference")
    missed = records["count"].sum() - counts.sum()
    picture = mapped.index.get_indexer(census.thumbnail.ravel()).reshape(census.thumbnail.shape)
    t = grid.transform
    return Assessment(
        overall=sample.overall(),
        classes=table,
        confusion=pd.DataFrame(sample.counts, *axes),
        proportions=pd.DataFrame(sample.proportions, *axes),
        area_unit=census.unit,
        level=level,
        notes=[*design, *_limits(table, classes[len(mapped) :], census, missed)],
        source=f"{name}: {describe(grid)}",
        quick_look=picture[:: -1 if t.e > 0 and grid.crs else 1, :: -1 if t.a < 0 else 1],
        aspect=grid.width * math.hypot(t.a, t.d) / (grid.height * math.hypot(t.b, t.e)),
        provenance=result.attrs.get("provenance"),
    )


def _flat(codes: xr.DataArray) -> xr.DataArray:
    single = [dim for dim, size in codes.sizes.items() if size == 1 and dim not in ("y", "x")]
    return codes.squeeze(single).drop_vars(["time", "band"], errors="ignore")


def _compare(cube: xr.DataArray, pieces: Iterator[pd.DataFrame]) -> tuple[pd.DataFrame, list[str]]:
    """The `count` of pixels by `unit`, reference `label` and map `code`; notes on the units."""
    cell, parts, polygons = math.ceil(max(cube.shape) / _CELLS), [], False
    for piece in pieces:
        rows, columns = piece["row"].to_numpy(), piece["column"].to_numpy()
        piece = piece.assign(code=np.asarray(series_at(cube, rows, columns))[:, 0, 0])
        if is_raster := piece["feature"].iloc[0] == NO_FEATURE:
            piece["feature"] = rows // cell * _CELLS + columns // cell
        polygons |= piece["polygon"].iloc[0]
        parts.append(piece.value_counts(["feature", "label", "code"], sort=False, dropna=False))
    records = pd.concat(parts).reset_index().rename(columns={"feature": "unit"})
    records = records[records["count"] > 0]
    if is_raster:
        records["unit"] = spatial_blocks(*np.divmod(records["unit"].to_numpy(float), _CELLS))
    if not is_raster and not polygons:
        return records, []
    kind = "blocks of the label raster" if is_raster else "polygons"
    return records, [
        f"The intervals take the {records['unit'].nunique():,} {kind} as independent, not their "
        "pixels. Unless the reference was drawn at random, the estimates may be biased by more "
        "than the intervals show."
    ]


def _names(classes: Sequence[Any] | None, census: Census) -> pd.Series:
    """The class of each code of the map."""
    if classes is None:
        return pd.Series(census.areas.index, census.areas.index, dtype=object)
    names = pd.Series(np.asarray(classes).tolist(), dtype=object)
    if len(unnamed := census.areas.index.difference(names.index)):
        raise InputError(
            f"The map holds the code {unnamed[0]}, but names only {len(names)} classes. "
            "If it means no label, make it the map's nodata."
        )
    return names


def _match(mapped: list[Any], labels: pd.Series) -> tuple[list[Any], Array]:
    """The map's classes followed by the reference's others, and each label's place among them."""
    codes, found = pd.factorize(labels, sort=True)
    if len(found) > MAX_CLASSES:
        raise InputError(
            f"The reference has {len(found):,} classes, which look like identifiers. "
            "Name the column of the classes with label= (--label)."
        )
    exact = {str(name): n for n, name in enumerate(mapped)}
    alike = {spelling_key(name): n for n, name in enumerate(mapped)}
    classes, places = list(mapped), []
    for name in found.tolist():
        places.append(exact.get(str(name), alike.setdefault(spelling_key(name), len(classes))))
        if places[-1] == len(classes):
            classes.append(name)
    if min(places) >= len(mapped):
        raise InputError(
            f"The reference's classes ({_quoted(found)}) and the map's ({_quoted(mapped)}) have "
            "none in common. Name a column with the map's classes, with label= (--label)."
        )
    return classes, np.array(places)[codes]


def _by_class(sample: StratifiedSample, areas: Array) -> pd.DataFrame:
    columns = {"mapped_area": areas, "samples": sample.counts.sum(axis=1), "units": sample.clusters}
    # Nothing is known of a class if no sample fell where it is mapped.
    unsampled = (areas > 0) & (sample.clusters == 0)
    for name, estimator, scale in [
        ("users", sample.users, 1.0),
        ("producers", sample.producers, 1.0),
        ("area", sample.share, sample.area),
    ]:
        rows = [UNKNOWN if unknown else estimator(code) for code, unknown in enumerate(unsampled)]
        titles = (name + ending for ending in ("", "_se", "_low", "_high"))
        columns |= dict(zip(titles, scale * np.array(rows).T, strict=True))
    return pd.DataFrame(columns)


def _limits(table: pd.DataFrame, unmapped: list[Any], census: Census, missed: int) -> Iterator[str]:
    areas, units = table["mapped_area"], table["units"]
    if census.unlabelled:
        yield (
            f"{census.unlabelled / (census.unlabelled + areas.sum()):.1%} of the map has no label. "
            f"It is left out of all estimates, with the {missed:,} reference pixels on it."
        )
    if unmapped:
        yield (
            f"The map has no class {_quoted(unmapped)}, so those samples count as errors. If one "
            "is another name for a class of the map, rename it; if it means no label, ignore it."
        )
    if len(unsampled := areas[(areas > 0) & (units == 0)]):
        yield (
            f"No sample lies where the map says {_quoted(unsampled.index)}. That is "
            f"{unsampled.sum() / areas.sum():.1%} of the mapped area, and is left out of all "
            "estimates."
        )
    if len(few := units[units.between(1, _FEW_UNITS - 1)]):
        yield (
            f"Fewer than {_FEW_UNITS} independent samples lie where the map says "
            f"{_quoted(few.index)}, so the intervals are rough and tend to be too narrow."
        )


def _quoted(names: Any) -> str:
    return listed(map(repr, pd.Index(names, dtype=object)), 12)
