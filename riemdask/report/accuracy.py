"""The accuracy of held-out labels, as text."""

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
