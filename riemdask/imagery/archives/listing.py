"""Find the files that a source stands for."""

import glob
import os
import re
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

import fsspec
import numpy as np

from riemdask.errors import InputError
from riemdask.imagery.archives.bands import is_known, is_mask
from riemdask.imagery.archives.names import date_in, matches, name_of
from riemdask.storage.locations import PACKED, Location, is_zarr, redacted

NETCDF = (".nc", ".nc4")

_PACKS = (".zip", ".tar")
_IMAGES = (".tif", ".tiff", ".jp2", ".vrt", ".zarr", *NETCDF)
_SIDECARS = (".xml", ".ovr", ".msk", ".tfw", ".prj", ".hdr", ".txt", ".html", ".md5", ".qml")
_PICTURES = (".jpg", ".jpeg", ".png", ".json", ".geojson", ".gml", ".gpkg", ".csv", ".xsd", ".safe")
_NO_SCENES = re.compile(r"\..*|__MACOSX|QI_DATA|AUX_DATA|HTML")
_MOST_FOLDERS = 50_000


def suffix_of(path: Location) -> str:
    return PurePath(redacted(path)).suffix.lower()


def is_remote(path: str) -> bool:
    return "://" in path or (path.startswith("/vsi") and not PACKED.match(path))


def expand(sources: Location | Sequence[Location], pattern: str | None = None) -> list[str]:
    """Absolute paths, because workers may run in another folder."""
    paths: dict[str, None] = {}
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if not (found := list(_files_of(source, everywhere=bool(pattern)))):
            raise InputError(f"No raster or zarr store matches {source}. Check the path.")
        paths |= dict.fromkeys(path for path in found if not pattern or matches(pattern, path))
    if not paths and pattern:
        raise InputError(
            f"No file is named like the pattern {pattern!r}. Write it as the whole name, "
            "with * for what does not matter."
        )
    if not paths:
        raise InputError("No raster is given. Pass a pattern, a folder or a list of files.")
    return list(paths)


def _files_of(source: Location, everywhere: bool) -> Iterator[str]:
    if "://" in str(source) or str(source).startswith("/vsi"):
        yield str(source)
        return
    found = [Path(source).expanduser().absolute()]
    if not found[0].exists():
        names = glob.glob(os.path.expanduser(source), recursive=True)  # noqa: PTH111, PTH207
        found = sorted(Path(name).absolute() for name in names)
        # A pattern such as scenes/* also catches what lies beside the rasters.
        wanted = [p for p in found if p.is_dir() or (p.suffix and suffix_of(p) not in _PICTURES)]
        found = wanted or found
    for path in found:
        if path.is_dir() and not is_zarr(path):
            yield from _in_folder(path, everywhere, []) or _numpy_images(path)
        elif suffix_of(path) in _PACKS:
            yield from _in_pack(path)
        elif suffix_of(path) not in _SIDECARS:
            yield str(path)


def _is_image(path: PurePath) -> bool:
    polsarpro = path.suffix == ".bin" and is_known(path.stem)
    return polsarpro or suffix_of(path) in _IMAGES


def _in_folder(folder: Path, everywhere: bool, visited: list[Path]) -> list[str]:
    """The scenes in a folder, or else those further down."""
    visited.append(folder)
    if len(visited) > _MOST_FOLDERS:
        raise InputError(f"{visited[0]} has over {_MOST_FOLDERS:,} folders. Name a part of it.")
    entries = [p for p in sorted(folder.iterdir()) if not _NO_SCENES.fullmatch(p.name)]
    own = [str(p) for p in entries if _is_image(p) or (p.is_dir() and is_zarr(p))]
    folders = [p for p in entries if p.is_dir() and str(p) not in own]
    dated = any(name_of(path).day for path in own)
    if dated and not everywhere:
        # A cube or a map may have been written beside the scenes.
        own = [path for path in own if name_of(path).day or not is_zarr(path)]
        folders = [p for p in folders if date_in(p.name) or is_mask(p.name) or p.name == "GRANULE"]
    deeper = [path for p in folders for path in _in_folder(p, everywhere, visited)]
    for pack in entries:
        # A download often stays beside what was unpacked from it.
        if suffix_of(pack) in _PACKS and date_in(pack.name):
            stem = pack.name.partition(".")[0]
            if not any(stem in path for path in (*own, *deeper)):
                deeper += _in_pack(pack)
    if dated or everywhere:
        return own + deeper
    # Rasters with no date beside folders of scenes are labels, heights or maps.
    return [path for path in deeper if name_of(path).day] or own or deeper


def _numpy_images(folder: Path) -> list[str]:
    """The arrays with bands; a plain one beside them is their labels."""
    paths = [str(path) for path in sorted(folder.glob("*.npy"))]
    try:
        return [path for path in paths if np.load(path, mmap_mode="r").ndim > 2] or paths
    except ValueError, EOFError:
        return paths  # Opening them names the damaged one.


def _in_pack(pack: Path) -> list[str]:
    kind = suffix_of(pack)[1:]
    try:
        members = fsspec.filesystem(kind, fo=str(pack), skip_instance_cache=True).find("")
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"Cannot read {pack}: {error}. Fetch it again or leave it out.") from None
    return [
        f"/vsi{kind}/{pack}/{member}"
        for member in map(PurePath, members)
        if suffix_of(member) in _IMAGES and not any(map(_NO_SCENES.fullmatch, member.parts))
    ]


def text_at(path: str) -> str | None:
    """The content of a local file, which may lie in a zip or a tar; None if there is none."""
    if (packed := PACKED.match(path)) and Path(packed[2]).is_file():
        kind, pack, member = packed.groups()
        files = fsspec.filesystem(kind, fo=pack, skip_instance_cache=True)
        names = filter(files.isfile, (member, f"./{member}"))
        return next((files.read_text(name, errors="replace") for name in names), None)
    return Path(path).read_text(errors="replace") if Path(path).is_file() else None
