"""Tell whether files have changed, without reading them."""

import hashlib
import json
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fsspec

from riemdask.storage.locations import PACKED, Location, redacted

_SIGNS = ("size", "mtime", "ETag", "etag", "LastModified", "Last-Modified", "generation")
_CONNECTIONS = 16


def digest(*values: Any) -> str:
    """A short name for plain values."""
    return hashlib.sha256(json.dumps(values, default=str, sort_keys=True).encode()).hexdigest()[:32]


def stamp(locations: Iterable[Location]) -> str:
    """Changes with the name, size or time of any file, of those in a folder, or of its sidecars."""
    names = sorted({PACKED.sub(r"\2", str(location)) for location in locations})
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        return digest(*pool.map(_signs, names))


def _signs(location: str) -> Any:
    try:
        files, path = fsspec.url_to_fs(location)
        files.invalidate_cache(path)
        found = {path: files.info(path)}
        if found[path]["type"] == "directory":
            found = files.find(path, detail=True)
    except OSError, ImportError, ValueError:
        return uuid.uuid4().hex  # What cannot be checked counts as changed.
    if "://" not in location:
        for sidecar in f"{path}.aux.xml", *(Path(path).with_suffix(s) for s in (".dbf", ".prj")):
            found |= files.find(str(sidecar), detail=True)
    return [(redacted(name), *map(info.get, _SIGNS)) for name, info in sorted(found.items())]
