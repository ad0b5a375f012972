"""What a file's path says of its date, band, sensor and scene."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import PurePath

from riemdask.errors import InputError
from riemdask.imagery.archives.bands import KNOWN, is_known
from riemdask.storage.locations import redacted

_YEAR = r"(?:19|20)\d\d"
_ORDINAL = rf"(?P<year>{_YEAR})(?P<day>\d{{3}})"
_DATES = (
    rf"(?<![A-Z])L[COTEM]\d\d{{6}}{_ORDINAL}[A-Z]{{3}}\d\d",  # Landsat before the collections
    rf"(?:[._]A|doy){_ORDINAL}(?:000000)?(?!\d)",  # MODIS
    rf"(?<!\d)(?P<year>{_YEAR})([-_.]?)(?P<month>\d\d)\2(?P<day>\d\d)(?=\d{{6}}(?!\d)|\D|$)",
    rf"(?<!\d){_ORDINAL}(?!\d)",  # HLS
)
_DATED_FOLDERS = rf"/(?P<year>{_YEAR})/(?P<month>\d\d?)/(?P<day>\d\d?)(?:/\d)?(?:/R\d0m)?$"
_SENSORS = {
    "HLS-MSI": r"HLS\.S30",
    "OLI": r"HLS\.L30|(?<![A-Z])L[CO]0?[89][_\d]",
    "TM": r"(?<![A-Z])L[TE]0?[457][_\d]",
    "MSI": r"S2[A-D]_|SENTINEL-?2|T\d\d[A-Z]{3}_\d{8}T\d{6}_",
}
_BAND = re.compile(rf"(?<![a-z\d])(?:{KNOWN})(?![a-z\d])", re.IGNORECASE)
_SUBFOLDER = re.compile(r"R\d0m|IMG_DATA")
_RESOLUTION = re.compile(r"(?<![a-z\d])R?\d+m(?![a-z\d])", re.IGNORECASE)
_FIELD = re.compile(r"(\{\w+(?::[^}]*)?\}|\*)")
_DIRECTIVES = {"%Y": r"\d{4}", "%j": r"\d{1,3}", "%b": "[A-Za-z]{3}", "%B": "[A-Za-z]+"}


@dataclass(frozen=True)
class Name:
    path: str
    day: date | None
    band: str | None
    sensor: str | None

    @property
    def scene(self) -> str:
        """What the files of one scene share, if each holds one band."""
        stem = str(PurePath(redacted(self.path)).with_suffix(""))
        band = re.escape(self.band or "")
        stem = re.sub(rf"(?<![A-Za-z\d]){band}(?![A-Za-z\d])|{band}$", "", stem)
        return re.sub(r"[\W_]+", "-", _RESOLUTION.sub("", stem)).strip("-")


def name_of(path: str, pattern: str | None = None) -> Name:
    """Read a path by the usual conventions, and by the `pattern` as far as it tells."""
    place = PurePath(redacted(path))
    # An archive's own name, such as 2021-03-01_download, must not date what lies deep in it.
    folder = next((p.name for p in place.parents if not _SUBFOLDER.fullmatch(p.name)), "")
    day = date_in(place.name) or date_in(folder) or _first_date(_DATED_FOLDERS, str(place.parent))
    band = band_in(place.stem) or (folder if is_known(folder) else None)
    if pattern and (match := matches(pattern, path)):
        band = match.groupdict().get("band", band)
        if text := match.groupdict().get("date"):
            day = _stated_date(text, pattern, path)
    sensors = (s for part in (place.name, folder) for s in _SENSORS if re.search(_SENSORS[s], part))
    return Name(path, day, band, next(sensors, None))


def band_in(text: str) -> str | None:
    """The last word that names a band."""
    words = [match[0] for match in _BAND.finditer(text)]
    return words[-1] if words else None


def date_in(text: str) -> date | None:
    """The date of acquisition, which the usual names put before that of processing."""
    return next(filter(None, (_first_date(form, text) for form in _DATES)), None)


def _first_date(form: str, text: str) -> date | None:
    for match in re.finditer(form, text):
        with suppress(ValueError):
            if "month" in match.re.groupindex:
                return date(*map(int, match.group("year", "month", "day")))
            return date.strptime(match["year"] + match["day"], "%Y%j")
    return None


def matches(pattern: str, path: str) -> re.Match[str] | None:
    """Whether a path ends as the pattern says, with or without its extension."""
    place = PurePath(redacted(path))
    ends = (_compiled(pattern).search(p.as_posix()) for p in (place.with_suffix(""), place))
    return next(filter(None, ends), None)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    parts, seen = [], set()
    for n, part in enumerate(_FIELD.split(pattern)):
        field, _, form = part.strip("{}").partition(":")
        if n % 2 == 0:
            parts.append(re.escape(part))
        elif field not in ("date", "band") or field in seen:
            parts.append("[^/]*?")
        else:
            seen.add(field)
            pieces = re.split("(%.)", form)
            text = "".join(
                _DIRECTIVES.get(p, r"\d\d?") if p[:1] == "%" else re.escape(p) for p in pieces
            )
            usual = "[^/]+?" if field == "band" else r"\d{4}[-_.]?\d\d[-_.]?\d\d?(?:T\d+)?"
            parts.append(f"(?P<{field}>{text or usual})")
    if not seen:
        raise InputError(
            f"The pattern {pattern!r} has neither {{date}} nor {{band}}. "
            "Write it as the files are named, such as 'site_{band}_{date:%d%m%Y}.tif'."
        )
    return re.compile(f"(?:^|/){''.join(parts)}$")


def _stated_date(text: str, pattern: str, path: str) -> date:
    form = re.search(r"\{date:([^}]+)\}", pattern)
    with suppress(ValueError):
        if day := date.strptime(text, form[1]) if form else date_in(text):
            return day
    raise InputError(
        f"{text!r} in {redacted(path)} is no date as the pattern {pattern!r} spells it. "
        "Correct its format, such as {date:%d%m%Y}."
    )
