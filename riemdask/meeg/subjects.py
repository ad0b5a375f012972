"""Whose recording a file is, and what a table says of each subject."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riemdask.errors import InputError, listed, warn
from riemdask.meeg.listing import bids_root
from riemdask.storage.cells import are_blank, column_key, spelling_key
from riemdask.storage.locations import Location
from riemdask.storage.tables import Table, read_table

SUBJECT_COLUMNS = ("subject", "participant_id", "subject_id", "participant", "patient", "id")

_PREFIX = r"(?:sub(?:j(?:ect)?)?|participant|patient|s|p)[-_ ]?"
_NUMBERED = re.compile(rf"({_PREFIX}\d+)[-_ .]*(.*)", re.IGNORECASE)
_ENTITY = re.compile(r"(?:^|_)(sub|ses|task|acq|run|proc)-([^_.]+)")
_TUH = re.compile(r"(?P<subject>[a-z]{8}|\d{8})_(?P<session>s\d{3})_(?P<run>t\d{3})")
_ENTITIES = {"sub": "subject", "ses": "session"}
_ENDING = re.compile(r"([-_](raw|epo|eeg|meg))*(\.fif\.gz|\.\w+)$", re.IGNORECASE)
_USE_A_PATTERN = "Say where the file names hold the subject, with a pattern such as '{subject}_*'."
_TAKEN = {
    "item",
    "status",
    "samples",
    "seconds",
    "bandwidth",
    "onset",
    "segment",
    "frequency",
    "channel",
    "kind",
    "time",
}


def coordinate_name(title: str) -> str:
    """The column "Count quality" is the coordinate count_quality."""
    name = re.sub(r"\W+", "_", title.casefold()).strip("_")
    return f"subject_{name}" if name in _TAKEN else name


def identify(path: Path, pattern: str | None) -> dict[str, str] | None:
    """The subject and whatever else a path tells; None if it does not fit the pattern."""
    stem = _ENDING.sub("", path.name)
    if pattern:
        ends = (path.with_name(stem or path.name), path.with_suffix(""), path)
        fits = (_compiled(pattern).search(end.as_posix()) for end in ends)
        if not (match := next(filter(None, fits), None)):
            return None
        return (identify(path, None) or {}) | match.groupdict()
    if "sub" in (entities := dict(_ENTITY.findall(path.name))):
        found = {_ENTITIES.get(key, key): value for key, value in entities.items()}
        return found | {"subject": f"sub-{found['subject']}"}
    if match := _TUH.fullmatch(stem):
        return match.groupdict()
    # In "sub01/s1.edf", the folder is the subject.
    for folder in reversed(path.parents[:2]):
        if (
            (match := _NUMBERED.fullmatch(folder.name))
            and not match[2]
            and folder.name[1:2].isalpha()
        ):
            below = path.with_name(stem).relative_to(folder).as_posix()
            return {"subject": folder.name, "session": below}
    if match := _NUMBERED.fullmatch(stem):
        return {"subject": match[1]} | ({"session": match[2]} if match[2] else {})
    if re.fullmatch(rf"{_PREFIX}\d+", path.parent.name, re.IGNORECASE):
        return {"subject": path.parent.name, "session": stem}
    return {"subject": stem}


def warn_of_lookalikes(subjects: pd.Series) -> None:
    """One person under two names, such as 01_rest and 01_task, would be tested on themselves."""
    names = subjects[~subjects.str.fullmatch(r"sub-[a-zA-Z\d]+")].drop_duplicates()
    numbers = names.str.casefold().str.extract(r"([a-z]*)0*(\d+)").dropna().sum(axis=1)
    if (again := numbers[numbers.duplicated()]).size:
        first, second, *_ = names[numbers.index[numbers == again.iloc[0]]]
        warn(
            f"{first} and {second} are taken as two subjects. Say where the names hold the "
            "subject, with a pattern such as '{subject}_{condition}', or '{subject}' if they are."
        )


def _compiled(pattern: str) -> re.Pattern[str]:
    parts = re.split(r"(\{\w+\}|\*)", pattern)
    for n, part in enumerate(parts):
        field = f"(?P<{coordinate_name(part)}>[^/]+?)" if part != "*" else "[^/]*?"
        parts[n] = field if n % 2 else re.escape(part)
    try:
        return re.compile(f"(?:^|/){''.join(parts)}$", re.IGNORECASE)
    except re.error:
        raise InputError(
            f"Cannot use the pattern {pattern!r}. Name each field once: '{{site}}/{{subject}}_*'."
        ) from None


def subject_key(name: Any) -> str:
    """What "sub-01", "S001" and 1 share."""
    bare = re.sub(rf"^sub-|^{_PREFIX}(?=\d)", "", str(name).strip(), flags=re.IGNORECASE)
    return spelling_key(bare)


def unmixed(rows: pd.DataFrame) -> pd.DataFrame:
    """Two sites' sub-01 are two people."""
    if "site" not in rows:
        return rows
    # In a cohort that grew in several runs, some subjects already carry their site.
    prefixes = (rows["site"].astype(str) + "/").mask(are_blank(rows["site"]), "")
    bare = rows.assign(subject=list(map(str.removeprefix, rows["subject"], prefixes, strict=True)))
    return (
        rows.assign(subject=prefixes + bare["subject"]) if _at_several_sites(bare).any() else rows
    )


def _at_several_sites(rows: pd.DataFrame) -> pd.Series:
    sites = rows.get("site", rows["subject"])
    return sites.groupby(rows["subject"]).transform("nunique") > 1


def with_participants(rows: pd.DataFrame, paths: Sequence[Path | None]) -> pd.DataFrame:
    """Add the participants.tsv of BIDS trees. Several trees are sites, named by their folders."""
    roots = pd.Series([path and bids_root(path) for path in paths], rows.index, object)
    parts, trees = [rows[roots.isna()]], roots.dropna().unique()
    alike = len({tree.name for tree in trees}) < len(trees)
    for root, part in rows.groupby(roots, sort=False):
        if (table := root / "participants.tsv").exists() and "\t" in table.read_text("latin-1"):
            part = with_table(part, table)
        site = root.relative_to(os.path.commonpath(trees)).as_posix() if alike else root.name
        parts.append(part.assign(site=site) if len(trees) > 1 and "site" not in part else part)
    return pd.concat([part for part in parts if len(part)]).loc[rows.index]


def with_table(
    rows: pd.DataFrame, source: Location | pd.DataFrame, remedy: str = _USE_A_PATTERN
) -> pd.DataFrame:
    """Add a table's columns to the recordings, by subject; by site and session too if it must."""
    table = read_table(source, *SUBJECT_COLUMNS)
    subject = table.require(SUBJECT_COLUMNS, "the subjects")
    if not (filled := table.filled(subject)).any():
        raise InputError(f"{table.name} has an empty column {subject!r}. Name the subjects there.")
    table = table.rows(filled)
    others = [title for title in table.cells if title != subject]
    values = pd.DataFrame({coordinate_name(t): _typed(table, t) for t in others}, table.cells.index)
    values = values.drop(columns=["subject", "recording", ""], errors="ignore")
    ours, theirs = _keys(rows["subject"], table.text(subject))
    distinct = ~values.assign(subject=theirs).duplicated()
    namesakes = rows["subject"][_at_several_sites(rows) & ours.isin(theirs)]
    if len(namesakes) and "site" not in values:
        warn(
            f"Several sites have a {namesakes.iloc[0]}, and all get one row of {table.name}. If "
            "they are different people, add a column site."
        )
    for name in "site", "session", "task", "run":
        unclear = theirs[distinct].duplicated().any() or (name == "site" and len(namesakes))
        if name in rows and name in values and unclear:
            ours += "/" + rows[name].map(_session_key)
            theirs += "/" + values.pop(name).map(_session_key)
    if (twice := theirs[distinct].duplicated().reindex(theirs.index, fill_value=False)).any():
        raise table.fail(subject, twice, "is listed twice, with other values. Keep one row.")
    if (absent := rows["subject"][~ours.isin(theirs)].unique()).size:
        message = f"{table.name} has no row for {listed(absent)}"
        if not ours.isin(theirs).any():
            raise InputError(f"{message}; it lists {listed(table.text(subject), 3)}. {remedy}")
        warn(f"{message}: their values are missing.")
    joined = values[distinct].set_axis(theirs[distinct]).reindex(ours).set_axis(rows.index)
    for name in joined.columns.intersection(rows.columns):
        # A row per subject cannot rename a subject's sessions, and no row erases nothing.
        kept = rows[name].notna() if name in ("session", "task", "run") else ~ours.isin(theirs)
        joined[name] = joined[name].astype(object).mask(kept, rows[name]).infer_objects()
    return rows.drop(columns=joined.columns, errors="ignore").join(joined)


def _keys(ours: pd.Series, theirs: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Loose keys, unless they would make one of two subjects, such as P01 and S01."""
    for key in subject_key, column_key:
        if all(s.map(key).nunique() == s.map(column_key).nunique() for s in (ours, theirs)):
            break
    return ours.map(key), theirs.map(key)


def _session_key(name: Any) -> str:
    return spelling_key(re.sub("^ses-", "", str(name)))


def _typed(table: Table, title: str) -> Any:
    """Integers, floats with NaN, or text with "" where nothing is stated."""
    filled = table.filled(title)
    if not filled.any():  # As text, it would turn another site's numbers into text.
        return np.full(len(filled), np.nan)
    if filled.all() and (labels := table.labels(title)).dtype.kind == "i":
        return labels
    if table.is_numeric(title):
        try:
            return table.numbers(title)
        except InputError:
            pass  # Such as "89+". It matters only if the column is a target, which then says so.
    text = np.full(len(filled), "", object)
    text[filled] = table.rows(filled).labels(title).astype(str)
    return text
