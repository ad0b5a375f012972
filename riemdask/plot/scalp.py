"""Values of channels on a head."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError, listed
from riemdask.meeg.channels import (
    are_placed,
    channel_key,
    is_standard,
    plain_name,
    standard_montage,
)
from riemdask.meeg.files import quiet


def draw_scalp(
    axes: Any, values: Array, channels: Sequence[str], info: Any = None, limit: float | None = None
) -> Any:
    """Draw a value per channel of one kind, from −`limit` in blue to `limit` in red.

    Positions come from MNE's `info`, or else from names of the 10-05 system. Returns the image.
    """
    with quiet() as mne:
        if info is None or not are_placed(info, channels):
            if unknown := [name for name in channels if not is_standard(name)]:
                raise InputError(
                    f"The positions of {listed(unknown)} are unknown. Pass the info of a "
                    "recording that has them."
                )
            info = mne.create_info(list(map(plain_name, channels)), 1.0, "eeg")
            info.set_montage(standard_montage())
        places = {channel_key(name): n for n, name in enumerate(info.ch_names)}
        info = mne.pick_info(info, [places[channel_key(name)] for name in channels])
        limit = limit or float(np.abs(values).max()) or 1.0
        options = {"cmap": "RdBu_r", "vlim": (-limit, limit), "contours": 0, "show": False}
        return mne.viz.plot_topomap(np.asarray(values), info, axes=axes, **options)[0]
