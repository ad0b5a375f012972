"""What a cohort's index says of each recording, so that a later job knows it again."""

import hashlib
import uuid
from pathlib import Path
from typing import Any

import pandas as pd

from riemdask.arrays import Array
from riemdask.errors import require
from riemdask.meeg.listing import bids_root
from riemdask.meeg.signal import Picked
from riemdask.storage.stamps import digest, stamp

type Part = dict[str, Any]


def describe_part(picked: Picked, items: pd.DataFrame, spans: Array, index: Any) -> Part:
    """`key` changes with the matrices, `origin` with the path, and `content` with the recording."""
    recording = picked.recording
    tree = bids_root(Path(recording.name)) if recording.files else None
    if recording.files:
        paths = [path for name in recording.files for path in (Path(name), *Path(name).glob("*"))]
        with max(paths, key=_size).open("rb") as file:
            file.seek(_size(Path(file.name)) // 2)
            content = hashlib.sha256(file.read(2**16)).hexdigest()[:32]
        origin, version = digest(recording.name), stamp(recording.files)
    else:
        head = picked.open().read(0, min(recording.length, 1000))
        origin = content = hashlib.sha256(head.tobytes()).hexdigest()[:32]
        version = uuid.uuid4().hex
    plain = items.astype(object).where(items.notna(), None)
    return {
        "key": digest(
            version, index, picked.names, picked.bads, spans.tolist(), recording.stretches.tolist()
        ),
        "origin": origin,
        "content": content,
        "tree": tree and digest(tree),
        "count": len(items),
        "items": {
            name: column.iloc[0] if column.nunique(dropna=False) == 1 else column.tolist()
            for name, column in plain.items()
        },
    }


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def without_older(parts: list[Part], new: Part, name: str) -> list[Part]:
    """The parts but the older version of `new`, which inherits the coordinates that it lacks."""

    def named(part: Part) -> list[Any]:
        return [part["items"].get(key) for key in ("site", "subject", "recording")]

    for n, old in enumerate(parts):
        same_place = old["origin"] == new["origin"]
        if same_place or named(old) == named(new):
            require(
                same_place or old["content"] == new["content"],
                f"The cohort has another recording of {new['items']['subject']} named like {name}. "
                "Tell them apart by a site or a subject in the pattern, or start afresh.",
            )
            shared = {k: v for k, v in old["items"].items() if not isinstance(v, list)}
            new["items"] = shared | new["items"]
            return parts[:n] + parts[n + 1 :]
    return parts


def check_trees(kept: list[Part], added: list[Part]) -> None:
    """Each BIDS tree numbers its own subjects."""
    trees = {(p["items"].get("site"), p["items"]["subject"]): p["tree"] for p in kept if p["tree"]}
    for part in added:
        subject = part["items"]["subject"]
        require(
            part["tree"] in (None, trees.get((part["items"].get("site"), subject), part["tree"])),
            f"The cohort has a {subject} of another BIDS tree. Give all trees together, which "
            "makes them sites; if the tree has moved, give all of it.",
        )
