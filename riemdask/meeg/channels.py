"""Channel names as amplifiers spell them, and which channels see the brain."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riemdask.errors import needed

KINDS = {
    "meg": ("mag", "grad"),
    **{kind: (kind,) for kind in ("mag", "grad", "eeg", "csd", "ecog", "seeg", "dbs")},
}
"""The kinds of brain channels that each word stands for."""

_DECORATION = re.compile(r"^EEG[ _-]*(?=[a-z])|[-_ ](REF|LE|AVG?)$|\.+$", re.IGNORECASE)
_SERIAL = re.compile(r"^(M[LRZ][A-Z]\d\d)-\d+$")  # CTF appends the number of the machine.
_RENAMED = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_EARS = {"a1", "a2", "m1", "m2"}
_NOT_BRAIN = re.compile(
    r"e[ckomx]g|resp|gsr|temp|photic|status|trig|marker|event|pulse|pleth|spo2|^acc|^aux|^gyro"
    r"|^(a[12]-a[12]|[lr]oc|ibi|bursts|suppr|dc\d+)$",
    re.IGNORECASE,
)


@functools.cache
def standard_montage() -> Any:
    """The positions of the 10-05 system, which includes 10-10 and 10-20."""
    return needed("mne").channels.make_standard_montage("colin27_1005")


@functools.cache
def _standard_names() -> dict[str, str]:
    return {name.casefold(): name for name in standard_montage().ch_names}


def _bare(name: str) -> str:
    return _SERIAL.sub(r"\1", _DECORATION.sub("", name.strip())) or name


@functools.cache
def plain_name(name: str) -> str:
    """The name Fp1 for both "EEG FP1-REF" and "Fp1."."""
    return _standard_names().get(_bare(name).casefold(), _bare(name))


@functools.cache
def channel_key(name: str) -> str:
    """What all names of a sensor share: T3 is the older name of T7."""
    key = _bare(name).casefold().replace(" ", "")
    return _RENAMED.get(key, key)


def is_standard(name: str) -> bool:
    """Whether the 10-05 system has this electrode."""
    return channel_key(name) in _standard_names()


def are_placed(info: Any, names: Sequence[str]) -> bool:
    """Whether MNE's info has a position for each of these channels."""
    places = {channel_key(channel["ch_name"]): channel["loc"][:3] for channel in info["chs"]}
    found = np.array([places.get(channel_key(name), np.zeros(3)) for name in names])
    return bool(np.isfinite(found).all() and found.any(axis=1).all())


def brain_kinds(names: Sequence[str], kinds: Sequence[str]) -> Mapping[str, str]:
    """The kind of each brain channel, by name.

    EDF and BDF store no kinds, so that a heart or eye channel passes for EEG. Where most names are
    those of the 10-05 system, the others and the ears are left out; else those named like one.
    """
    found = {n: kind for n, kind in zip(names, kinds, strict=True) if kind in KINDS}
    eeg = [name for name, kind in found.items() if kind == "eeg"]
    if 3 * sum(map(is_standard, eeg)) >= 2 * len(eeg) or _is_clinical(eeg):
        others = {name for name in eeg if not is_standard(name) or channel_key(name) in _EARS}
    else:
        others = {name for name in eeg if _NOT_BRAIN.search(plain_name(name))}
    return {name: kind for name, kind in found.items() if name not in others}


def _is_clinical(names: Sequence[str]) -> bool:
    """Whether the midline of 10-20 is there, which a cap numbered A1 to H32 lacks."""
    return {"fz", "cz", "pz"} <= set(map(channel_key, names))
