"""Bring the attributes in an older model file to those of today's classes."""

from typing import Any

import numpy as np

type State = dict[str, Any]

_RENAMED_IN_3: dict[str, dict[str, str]] = {
    "KernelDiscriminant": {"alpha": "penalty"},
    "connectivity.GraphicalModel": {"max_sweeps": "max_iter"},
    "connectivity.RandomizedLasso": {"q": "per_fit", "q_": "per_fit_"},
    "connectivity.StabilitySelection": {"q": "per_fit"},
    "hpca.HybridPCA": {"tol": "tolerance"},
}


def migrated(name: str, state: State, written: int) -> State:
    """The state of the public class `name`, from a file of format `written`. It predicts alike."""
    if written < 2:
        state = state | _added_in_2(name, state)
    if written < 3:
        names = _RENAMED_IN_3.get(name, {})
        state = {names.get(key, key): value for key, value in state.items()}
        state.pop("chunk_size", None)
    return state


def _added_in_2(name: str, state: State) -> State:
    match name:
        case "SeasonalCovariance":
            return {"residual_weight": 1.0}
        case "Align":
            return {"reference": None, "pair": None}
        case "KernelDiscriminant":
            return {"projection_": np.eye(state["n_channels_"]), "reach_": None}
    return {}
