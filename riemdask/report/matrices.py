"""Predicted correlation matrices in the formats of NumPy, MATLAB and spreadsheets."""

import io

import numpy as np
import pandas as pd
import scipy.io
import xarray as xr

from riemdask.storage.tables import csv_bytes


def _npy(matrices: xr.DataArray) -> bytes:
    np.save(content := io.BytesIO(), matrices.values)
    return content.getvalue()


def _mat(matrices: xr.DataArray) -> bytes:
    names = {f"{dim}s": matrices[dim].values.astype(object) for dim in ("subject", "region")}
    scipy.io.savemat(content := io.BytesIO(), {"fc": np.moveaxis(matrices.values, 0, -1), **names})
    return content.getvalue()


def _csv(matrices: xr.DataArray) -> bytes:
    subjects, regions = (matrices[dim].values.tolist() for dim in matrices.dims[:2])
    rows = pd.MultiIndex.from_product([subjects, regions], names=["subject", "region"])
    table = pd.DataFrame(matrices.values.reshape(len(rows), -1), rows, regions)
    return csv_bytes(table.reset_index(allow_duplicates=True))


MATRIX_FORMATS = {".npy": _npy, ".mat": _mat, ".csv": _csv}
"""For predictions (subject, region, region2). MATLAB gets the subjects last, as is its custom."""
