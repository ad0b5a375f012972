"""The accuracy of held-out labels, as text."""

import textwrap

import numpy as np

from riemdask.arrays import Array


def accuracy_report(truth: Array, predicted: Array, kind: str) -> str:
    """Overall accuracy, and recall and precision by class. No label counts as wrong."""
    right = truth == predicted
    classes = np.unique(truth).tolist()
    width = max(len("class"), *(len(str(name)) for name in classes))
    lines = [f"{'class':<{width}}  samples  recall  precision"]
    for name in classes:
        members, chosen = truth == name, predicted == name
        precision = f"{right[chosen].mean():.3f}" if chosen.any() else "-"
        lines.append(
            f"{name!s:<{width}}  {members.sum():>7,}  {right[members].mean():>6.3f}  {precision:>9}"
        )
    return "\n".join([*lines, f"{kind} accuracy: {right.mean():.3f}"])


def block_notes(truth: Array, predicted: Array, blocks: Array) -> list[str]:
    """Name the classes that a validation by blocks cannot test, or tests on little training."""
    shares = {}
    for name in np.unique(truth).tolist():
        members = blocks[truth == name]
        shares[name] = np.bincount(members).max() / len(members)
    notes = []
    if confined := [name for name, share in shares.items() if share == 1]:
        right = (truth == predicted)[~np.isin(truth, confined)]
        notes.append(
            f"All samples of {', '.join(map(repr, confined))} lie in one polygon or block each, so "
            "no fold both learns and tests them, and they count as wrong. The saved model has "
            "learnt them; to test it, label them in more places."
            + (f" On the other classes, the accuracy is {right.mean():.3f}." if len(right) else "")
        )
    if lumped := [name for name, share in shares.items() if 0.5 < share < 1]:
        notes.append(
            f"Most samples of {', '.join(map(repr, lumped))} lie in one polygon or block each, and "
            "are tested by a model that saw few others. The saved model may do much better: "
            "assess its map, or label more places."
        )
    return [textwrap.fill(f"Note: {note}", 100) for note in notes]
