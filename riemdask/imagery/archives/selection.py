"""Gather layers into scenes, each with the wanted bands and its mask."""

import difflib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePath

from toolz import groupby

from riemdask.errors import InputError
from riemdask.imagery.archives import bands
from riemdask.imagery.archives.layers import Layer, Scaling
from riemdask.imagery.archives.masks import Rule, preference, rule_of
from riemdask.imagery.archives.request import Request
from riemdask.imagery.grid import covers, pixel_size, same_grid

_UNIT_RATIO = 100


@dataclass(frozen=True)
class Scene:
    """One acquisition of one tile."""

    day: date | None
    layers: dict[int, Layer]
    """By their place among the cube's bands."""
    mask: Layer | None = None
    rule: Rule | None = None

    @property
    def name(self) -> str:
        return next(iter(self.layers.values())).file.name


def select(
    layers: list[Layer], masks: list[Layer], request: Request
) -> tuple[list[str] | None, list[Scene]]:
    """The names of the cube's bands, if they have any, and its scenes in order of time."""
    _check_dates(layers, request)
    # A mask is a band only if it is asked for.
    hiding = {id(x) for x in masks} | {id(x) for x in layers if bands.is_mask(x.band)}
    asked = request.bands or ()
    data = [x for x in layers if id(x) not in hiding or any(map(x.answers_to, asked))]
    layers = _comparable(data or layers, request.bands)
    if any(layer.band is None for layer in layers):
        names, scenes = _unnamed(layers, request)
    else:
        names, scenes = _named(layers, request.bands)
    scenes = [_restated(scene, request) for scene in sorted(scenes, key=_newest_first)]
    scenes.sort(key=lambda scene: scene.day or date.min)
    _check_units(scenes)
    if not request.pattern:
        _check_twins(scenes)
    return names, _with_masks(scenes, masks, request.clear) if masks else scenes


def _newest_first(scene: Scene) -> list[int]:
    """Names end in the time of processing, and the latest product of a tile should count."""
    return [-ord(letter) for letter in scene.name]


def _check_dates(layers: list[Layer], request: Request) -> None:
    """One image needs no date."""
    undated = [layer for layer in layers if layer.day is None]
    one_image = len({layer.scene for layer in layers}) == 1
    if undated and (request.has_dates or not one_image):
        raise InputError(
            f"There is no date in the name of {undated[0].file.name}. Name each scene with its "
            "date, as YYYY-MM-DD, or say where it is with pattern= (--pattern). "
            "Leave other files out."
        )


def _comparable(layers: list[Layer], wanted: Sequence[str] | None) -> list[Layer]:
    """Band 4 is red on one sensor and infrared on another, so a mix goes by common names."""
    by_sensor = groupby(lambda layer: layer.sensor, (x for x in layers if x.colour))
    if len(by_sensor) < 2:
        return layers
    shared = set.intersection(*({layer.colour for layer in own} for own in by_sensor.values()))
    if numbered := [name for name in wanted or () if bands.is_numbered(name)]:
        raise InputError(
            f"{numbered[0]} is not the same band on all of these sensors ({', '.join(by_sensor)}). "
            f"Ask for bands by their common names: {', '.join(sorted(shared))}."
        )
    return [
        replace(x, band=x.colour or x.band, extra=x.colour not in shared)
        if x.colour or bands.is_numbered(x.band)
        else x
        for x in layers
    ]


def _unnamed(layers: list[Layer], request: Request) -> tuple[list[str] | None, list[Scene]]:
    """Files that do not name their bands must all hold the same ones."""
    files = list(groupby(lambda layer: (layer.day, layer.scene, layer.file), layers).values())
    named = list(dict.fromkeys(layer.band for layer in layers if layer.band))
    names = list(request.bands) if request.bands else None
    count = len(names or max(files, key=len))
    for own in files:
        if own[0].band is None and (named or len(own) != count):
            raise InputError(
                f"{own[0].file.name} has {len(own)} bands without names, where "
                f"{', '.join(names or named) or count} are expected. Give all scenes the same "
                "bands; say where names are with pattern= (--pattern); pass masks as masks= "
                "(--masks, with quotes)."
            )
    return names, [Scene(own[0].day, dict(enumerate(own))) for own in files]


def _named(layers: list[Layer], wanted: Sequence[str] | None) -> tuple[list[str], list[Scene]]:
    if len({bands.key_of(layer.band or "") for layer in layers}) == 1:
        layers = [_as_only_band(layer, wanted) for layer in layers]
    names = list(wanted or _default_bands(layers))
    scenes, lacks = [], []
    for day, of_day in groupby(lambda layer: layer.day, layers).items():
        groups = list(groupby(lambda layer: layer.scene, of_day).values())
        chosen = [{n: x for n, name in enumerate(names) if (x := _pick(g, name))} for g in groups]
        # A scene's bands may lie in files with unlike names, but each tile must have each band.
        counts = Counter(place for own in chosen for place in own)
        short = [n for n in range(len(names)) if counts[n] < max(counts.values(), default=1)]
        for group, own in zip(groups, chosen, strict=True):
            if (missing := [n for n in short if n not in own]) and (own or not counts):
                lacks.append((missing, group))
        scenes += [Scene(day, own) for own in chosen if own]
    if lacks:
        # Blame the scene that lacks what most others have.
        counts = Counter(place for scene in scenes for place in scene.layers)
        missing, group = max(lacks, key=lambda lack: max(counts[n] for n in lack[0]))
        owner = ("The scene of " if group[0].named_by_path else "") + group[0].file.name
        raise bands.lacking(owner, [names[n] for n in missing], [x.band or "" for x in group])
    return names, scenes


def _as_only_band(layer: Layer, wanted: Sequence[str] | None) -> Layer:
    """Where a file's name need not tell bands apart, its description and the caller come first."""
    if wanted and len(wanted) == 1 and not layer.aliases and not bands.is_known(wanted[0]):
        return replace(layer, aliases=(wanted[0],)) if layer.named_by_path else layer
    if layer.aliases and layer.named_by_path:
        return replace(layer, band=layer.aliases[0], aliases=(layer.band or "",))
    return layer


def _default_bands(layers: list[Layer]) -> list[str]:
    usual = [layer for layer in layers if not layer.extra] or layers
    names: dict[str, str] = {}
    for layer in usual:
        names.setdefault(bands.key_of(layer.band or ""), layer.band or "")
    if all(layer.named_by_path for layer in usual):
        return sorted(names.values(), key=bands.natural_order)
    return list(names.values())


def _pick(scene: list[Layer], name: str) -> Layer | None:
    """The finest layer of a band."""
    found = [x for x in scene if x.band == name] or [x for x in scene if x.answers_to(name)]
    found.sort(key=lambda layer: pixel_size(layer.file.grid))
    if len(found) > 1 and same_grid(found[0].file.grid, found[1].file.grid):
        files = " and ".join(dict.fromkeys(layer.file.name for layer in found[:2]))
        raise InputError(f"{name} is there more than once, in {files}. Leave one out.")
    return found[0] if found else None


def _restated(scene: Scene, request: Request) -> Scene:
    """With the caller's nodata, scale and offset, which class layers never take."""
    layers = {}
    for place, layer in scene.layers.items():
        if bands.is_class(layer.band):
            layers[place] = replace(layer, scaling=Scaling(reason="class codes are never scaled"))
        else:
            nodata = layer.nodata if request.nodata is None else request.nodata
            scaling = layer.scaling.restated(request.scale, request.offset)
            layers[place] = replace(layer, nodata=nodata, scaling=scaling)
    return replace(scene, layers=layers)


def _check_units(scenes: list[Scene]) -> None:
    """A scene that has lost its metadata would be in counts among reflectances."""
    pairs = (pair for scene in scenes for pair in scene.layers.items())
    for band in groupby(0, pairs).values():
        counts = [layer for _, layer in band if layer.file.dtype.kind in "iu"]
        counts.sort(key=lambda layer: abs(layer.scaling.scale))
        if counts and counts[-1].scaling.scale == 1 > _UNIT_RATIO * abs(counts[0].scaling.scale):
            raise InputError(
                f"{counts[0].file.name} has the scale {counts[0].scaling.scale:g}, but "
                f"{counts[-1].file.name} states none. Supply its metadata, or state one scale "
                "for all with scale= (--scale)."
            )


def _check_twins(scenes: list[Scene]) -> None:
    """Files of one place that pair up on most days are likelier two bands than two scenes."""
    days = groupby(lambda scene: scene.day, scenes)
    twins = {}
    for day, of_day in days.items():
        guessed = [
            (place, x.file)
            for scene in of_day
            for place, x in scene.layers.items()
            if (len(scene.layers) == 1 and not x.band)
            or (x.named_by_path and not x.sensor and len(days) > 1)
        ]
        for alike in groupby(lambda pair: (pair[0], pair[1].grid), guessed).values():
            if len(names := sorted({file.name for _, file in alike})) > 1:
                twins[day] = names
    if 2 * len(twins) > len(days):
        one, other, *_ = next(iter(twins.values()))
        raise InputError(
            f"{one} and {other} may be two bands, or two scenes of one day. Say how the files are "
            "named with pattern= (--pattern): such as 'site_{date}_{band}.tif' for bands, or "
            "'*{date}*' to merge scenes."
        )


def _with_masks(
    scenes: list[Scene], masks: list[Layer], clear: Sequence[int] | None
) -> list[Scene]:
    by_day, masked = groupby(lambda mask: mask.day, masks), []
    for day, of_day in groupby(lambda scene: scene.day, scenes).items():
        for scene in of_day:
            rivals = [x for x in of_day if x.layers.keys() & scene.layers.keys()]
            taken = {layer.scene for rival in rivals for layer in rival.layers.values()}
            mask = _mask_of(scene, by_day.get(day, []) if day else masks, taken)
            masked.append(replace(scene, mask=mask, rule=rule_of(mask, clear)))
    return masked


def _mask_of(scene: Scene, masks: list[Layer], taken: set[str]) -> Layer:
    """A scene's own mask; or else, of those that cover it, the one named most like it."""
    first = next(iter(scene.layers.values()))
    found = [mask for mask in masks if mask.scene == first.scene] or [
        mask
        for mask in masks
        if mask.scene not in taken and covers(mask.file.grid, first.file.grid)
    ]
    if not found:
        raise InputError(
            f"There is no mask for {scene.day or 'the image'} ({scene.name}). Add one that covers "
            "it, leave the scene out, or apply no masks with masks=False (--no-masks)."
        )

    def fit(mask: Layer) -> tuple[bool, float]:
        a, b = (PurePath(x.file.name).stem for x in (mask, first))
        same_place = mask.file.grid.extent == first.file.grid.extent
        return same_place, difflib.SequenceMatcher(None, a, b).ratio()

    best = min(map(preference, found))
    found = [mask for mask in found if preference(mask) == best]
    return found[0] if len(found) == 1 else max(found, key=fit)
