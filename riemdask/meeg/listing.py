"""Find the recordings that a source stands for."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from riemdask.errors import InputError
from riemdask.storage.locations import Location, redacted
from riemdask.storage.tables import is_table

_SUFFIXES = (".edf", ".bdf", ".gdf", ".vhdr", ".set", ".fif", ".fif.gz", ".ds", ".mff", ".con")
_NO_DATA = re.compile(r"\..*|derivatives|sourcedata|code|sub-emptyroom|__MACOSX")
# FIF also holds calibrations, empty rooms, transforms and results.
_NO_RECORDING = re.compile(
    r"acq-(calibration|crosstalk)|task-noise_|[-_](ave|cov|eve|fwd|inv|ica|trans|src|proj|bem|sol)\.fif"
)
_RAW_BIDS = re.compile(r"sub-[^_]+_.*_(eeg|meg|ieeg)\.\w+")
_MOST_FOLDERS = 200_000


def recordings_in(source: Location) -> list[Path]:
    """A file, or the recordings that a folder or a pattern holds, by absolute path."""
    if "://" in str(source):
        raise InputError(f"MNE reads local files only. Download {redacted(source)}, or mount it.")
    path = Path(source).expanduser().absolute()
    if path.is_file():
        if is_table(path):
            raise InputError(
                f"{path} is a table, which states no units, kinds of channel or sampling rate. "
                "Pass it as an mne.io.RawArray, or export it as EDF."
            )
        return [path]
    pattern = os.path.expanduser(source)  # noqa: PTH111
    matches = [path] if path.exists() else map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
    found = [file for match in matches for file in _within(match.absolute())]
    if not found:
        raise InputError(
            f"No recording matches {source}. Check the path; names end in {', '.join(_SUFFIXES)}."
        )
    return found


def is_recording(path: Path) -> bool:
    """Whether the name is that of a recording's main file."""
    name = path.name.lower()
    return name.endswith(_SUFFIXES) and not (name[0] == "." or _NO_RECORDING.search(name))


def _within(path: Path) -> Iterator[Path]:
    if is_recording(path):
        yield path
        return
    seen = set()
    for folder, folders, files in path.walk(follow_symlinks=True):
        if (real := folder.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        if len(seen) > _MOST_FOLDERS:
            raise InputError(f"{path} has over {_MOST_FOLDERS:,} folders. Name a part of it.")
        entries = [folder / name for name in sorted([*files, *folders])]
        yield from filter(is_recording, entries)
        folders[:] = sorted(
            name for name in folders if not (_NO_DATA.fullmatch(name) or is_recording(Path(name)))
        )


def bids_root(path: Path) -> Path | None:
    """The top of the BIDS tree that holds a file, if there is one."""
    roots = (folder.parent for folder in path.parents[:3] if folder.name.startswith("sub-"))
    return next((root for root in roots if (root / "dataset_description.json").exists()), None)


def is_raw_bids(path: Path) -> bool:
    """Whether the file has the sidecars of BIDS, which overrule its own header."""
    return bool(_RAW_BIDS.fullmatch(path.name) and bids_root(path) and "_desc-" not in path.name)
