"""Scalp regions: nine by the 10-20 and 10-10 names of the electrodes, or the user's own."""

import itertools
import re
from collections.abc import Mapping, Sequence

from riemdask.engine.frame import match_names
from riemdask.errors import InputError
from riemdask.features.base import require
from riemdask.hpca.checks import listed, warn

_ROWS = {
    "frontal": ("fp", "af", "f"),
    "central": ("fc", "ft", "c", "t", "cp", "tp"),
    "posterior": ("p", "po", "o", "i"),
}
_SIDES = ("left", "middle", "right")
_RENAMED = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8", "t1": "ft9", "t2": "ft10"}
_NAME = re.compile(r"(?:eeg[ _-]*)?([a-z]+?)(z|10|[1-9])\.*(?:-(?:ref|le|avg?|[am][12]))?")


def _region(channel: str) -> str | None:
    if not (found := _NAME.fullmatch(channel.strip().casefold())):
        return None
    if (modern := _RENAMED.get(found[1] + found[2])) is not None:
        return _region(modern)
    row = next((row for row, letters in _ROWS.items() if found[1] in letters), None)
    # Fp1 and O1 lie on the head's outer ring, unlike F1 or P1.
    if found[2] == "z" or (int(found[2]) <= 2 and found[1] not in ("fp", "o", "i")):
        return row and f"middle {row}"
    return row and f"{'left' if int(found[2]) % 2 else 'right'} {row}"


def scalp_regions(channels: Sequence[str]) -> dict[str, list[str]]:
    """The channels of left, middle and right by frontal, central and posterior, by their names.

    Channels with other names belong to no region. A region with no channel is left out, with a
    warning.
    """
    homes = {channel: _region(channel) for channel in channels}
    regions = {
        f"{side} {row}": [name for name, home in homes.items() if home == f"{side} {row}"]
        for row, side in itertools.product(_ROWS, _SIDES)
    }
    require(
        any(regions.values()),
        f"None of the channels ({listed(list(channels))}) has a 10-20 or 10-10 name. Say which "
        "channels make up each region, with regions= or --region.",
    )
    if empty := [name for name, members in regions.items() if not members]:
        warn(f"Regions with no electrode are left out: {', '.join(empty)}.")
    return {name: members for name, members in regions.items() if members}


def electrodes_of(
    regions: Mapping[str, Sequence[str]] | None, channels: Sequence[str]
) -> dict[str, list[int]]:
    """Where each region's electrodes are among the channels."""
    places = {}
    for name, members in (scalp_regions(channels) if regions is None else regions).items():
        wanted = [members] if isinstance(members, str) else list(members)
        require(bool(wanted), f"Region {name} has no electrode. Give it one, or leave it out.")
        try:
            places[str(name)] = list(dict.fromkeys(match_names(wanted, channels, "the input")))
        except InputError as error:
            raise InputError(f"For region {name}, {error}") from None
    require(bool(places), "There is no region. Give at least one.")
    return places
