"""Give each window of a cohort its place: subject, condition and segment."""

from typing import Any

import numpy as np
import pandas as pd

from riemdask.arrays import Array
from riemdask.errors import BadItemsWarning, listed, require, warn
from riemdask.meeg.recordings import Recordings
from riemdask.meeg.subjects import coordinate_name
from riemdask.storage.cells import are_blank

_CONDITIONS = ("condition", "label", "task", "session")
_OF_ITEMS = ("subject", "segment", "onset", "recording", "condition", "region", "electrodes")


def _column(table: pd.DataFrame, title: str, role: str) -> str:
    name = title if title in table else coordinate_name(title)
    require(
        name in table,
        f"The recordings have no {title!r} for the {role}. Choose among {', '.join(table)}.",
    )
    return name


def _most_per_subject(table: pd.DataFrame) -> pd.Series:
    return table.groupby("subject").nunique(dropna=False).max()


def with_roles(
    items: Recordings, group: str | None, condition: str | None
) -> tuple[Recordings, pd.DataFrame]:
    """The items by subject, and their table with "group" and "condition" if there are any."""
    table = items.table
    varying = _most_per_subject(table) > 1
    if condition == "auto":
        condition = next((name for name in _CONDITIONS if varying.get(name, False)), None)
    roles = {"group": group or ("group" if "group" in table else None), "condition": condition}
    found = {role: table[_column(table, name, role)] for role, name in roles.items() if name}
    table = table.drop(columns="condition", errors="ignore").assign(**found)
    for role in found:
        blank = are_blank(table[role])
        require(
            not blank.all(), f"No recording has a value of {roles[role]}. Choose another {role}."
        )
        if blank.any():
            names = table["recording" if role == "condition" else "subject"][blank].unique()
            warn(
                f"With no value of {roles[role]}, these are left out: {listed(names)}.",
                BadItemsWarning,
            )
        table = table[~blank]
        # A column of codes with a gap is read as floats.
        if table[role].dtype.kind == "f" and (table[role] % 1 == 0).all():
            table = table.astype({role: int})
    counts = _most_per_subject(table)
    require(
        counts.get("group", 1) == 1,
        f"A subject has several values of {roles['group']}, so that it is no group. Pass it as "
        "the condition.",
    )
    require(
        counts.get("condition", 2) > 1,
        f"No subject has two values of {condition}, so that it is no condition. Pass it as "
        "the group.",
    )
    table = table.sort_values("subject", kind="stable")
    return items[table.index.to_numpy()], table.reset_index(drop=True)


def segment_numbers(table: pd.DataFrame, by_window: bool) -> Array:
    """Each item's place among those of its subject and condition.

    Windows keep the gaps of rejected ones, and a recording follows the one before. Trials count up.
    """
    cell = [name for name in ("subject", "condition") if name in table]
    if not by_window:
        return np.asarray(table.groupby(cell).cumcount())
    recordings = table.groupby([*cell, "recording"], sort=False)
    lengths = recordings["segment"].max() + 1
    starts = lengths.groupby(cell, sort=False).cumsum() - lengths
    return np.asarray(table["segment"] + starts.to_numpy()[recordings.ngroup()])


def common_length(table: pd.DataFrame, segments: Array) -> int:
    """How many segments half of the subjects reach, in every group and condition."""
    cell = [name for name in ("group", "condition") if name in table]
    ends = table.assign(_end=segments + 1).groupby(["subject", *cell])["_end"].max()
    return int(ends.groupby(cell or (lambda _: 0)).quantile(0.5, "higher").min())


def subject_coords(table: pd.DataFrame) -> dict[str, Any]:
    """The columns that have one value per subject."""
    counts, first = _most_per_subject(table), table.drop_duplicates("subject")
    names = ["subject", *(name for name in counts.index[counts == 1] if name not in _OF_ITEMS)]
    return {name: ("subject", np.array(first[name].tolist())) for name in names}
