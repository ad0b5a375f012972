"""Scalp regions: nine by the 10-20 and 10-10 names of the electrodes, or the user's own."""

import itertools
import re
from collections.abc import Mapping, Sequence

from riemdask.errors import BadItemsWarning, listed, require, warn
from riemdask.meeg.channels import channel_key

_ROWS = {
    "frontal": ("fp", "af", "f"),
    "central": ("fc", "ft", "c", "t", "cp", "tp"),
    "posterior": ("p", "po", "o", "i"),
}
_SIDES = ("left", "middle", "right")
_OUTER_RING = ("fp", "o", "i")


def _region(channel: str) -> str | None:
    if not (found := re.fullmatch(r"([a-z]+)(z|10|[1-9])", channel_key(channel))):
        return None
    letters, number = found.groups()
    row = next((row for row, names in _ROWS.items() if letters in names), None)
    if number == "z" or (int(number) <= 2 and letters not in (*_OUTER_RING, "t")):
        return row and f"middle {row}"
    return row and f"{'left' if int(number) % 2 else 'right'} {row}"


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
    # A cap numbered A1 to H32 has a C3 and an F7 too, in other places.
    require(
        2 * sum(map(len, regions.values())) > len(channels),
        f"Most channels have no 10-20 or 10-10 name ({listed([c for c in homes if not homes[c]])})"
        ". Say which make up each region, with regions= (--region).",
    )
    if empty := [name for name, members in regions.items() if not members]:
        warn(f"Regions with no electrode are left out: {', '.join(empty)}.", BadItemsWarning)
    return {name: members for name, members in regions.items() if members}


def electrodes_of(
    regions: Mapping[str, Sequence[str]], channels: Sequence[str]
) -> dict[str, list[int]]:
    """Where each region's electrodes are among the channels."""
    require(
        isinstance(regions, Mapping) and bool(regions),
        "Give at least one region by name, such as {'frontal': ['F3', 'F4']}.",
    )
    known, places = {channel_key(name): n for n, name in enumerate(channels)}, {}
    for name, members in regions.items():
        wanted = members.split(",") if isinstance(members, str) else members
        wanted = [electrode.strip() for electrode in wanted if electrode.strip()]
        require(bool(wanted), f"Region {name} has no electrode. Give it one, or leave it out.")
        require(
            not (absent := [one for one in wanted if channel_key(one) not in known]),
            f"Region {name} has {listed(absent)}, which the recordings lack. Choose among "
            f"{', '.join(channels)[:400]}.",
        )
        places[str(name)] = sorted({known[channel_key(one)] for one in wanted})
    return places
