"""Small archives, laid out as their providers do."""

import numpy as np
import rasterio
from affine import Affine

from tests.helpers import TRANSFORM

SIDE = 12


def counts(shape=(SIDE, SIDE), seed=0, dtype=np.uint16):
    return np.random.default_rng(seed).integers(1500, 9000, shape).astype(dtype)


def write(path, values, size=10, transform=TRANSFORM, crs="EPSG:32633", names=None, **profile):
    """A raster with pixels of `size` from the corner of `transform`, in the format of its name."""
    values = values[None] if values.ndim == 2 else values
    count, height, width = values.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    lossless = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
    profile = (lossless if path.suffix == ".jp2" else {"driver": "GTiff"}) | profile
    grid = {"crs": crs, "transform": transform @ Affine.scale(size / 10)}
    shape = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with rasterio.open(path, "w", **grid, **shape, **profile) as raster:
        raster.write(values)
        if names:
            raster.descriptions = tuple(names)
    return path


def safe(folder, day, baseline, red, scl=None):
    """A Level-2A product whose 10 m band B04 is `red`, and whose other bands are even."""
    moment = f"{day}T100319"
    root = folder / f"S2B_MSIL2A_{moment}_N{baseline}_R122_T33TWM_20240101T120000.SAFE"
    granule = root / "GRANULE" / "L2A_T33TWM_A020000_19990101T100500"
    scl = np.full((SIDE // 2,) * 2, 4, np.uint8) if scl is None else scl
    shift = 1000 * (baseline >= "0400")
    layers = {
        "B04_10m": red,
        "TCI_10m": np.ones((3, SIDE, SIDE), np.uint8),
        "AOT_10m": counts(),
        "B04_20m": counts((SIDE // 2,) * 2),
        "B8A_20m": np.full((SIDE // 2,) * 2, 3000 + shift, np.uint16),
        "SCL_20m": scl,
        "B09_60m": np.full((SIDE // 6,) * 2, 2000 + shift, np.uint16),
        "SCL_60m": scl[::3, ::3],
    }
    for name, values in layers.items():
        path = granule / "IMG_DATA" / f"R{name[-3:]}" / f"T33TWM_{moment}_{name}.jp2"
        write(path, values, int(name[-3:-1]))
    write(granule / "QI_DATA" / f"T33TWM_{moment}_PVI.jp2", layers["TCI_10m"])
    write(granule / "QI_DATA" / "MSK_DETFOO_B04.jp2", scl, 20)
    (root / f"{root.stem}-ql.jpg").write_bytes(b"a picture")
    offsets = "".join(
        f'<BOA_ADD_OFFSET band_id="{n}">-1000</BOA_ADD_OFFSET>' for n in range(13) if shift
    )
    (root / "MTD_MSIL2A.xml").write_text(
        f"<Product><PROCESSING_BASELINE>{baseline[:2]}.{baseline[2:]}</PROCESSING_BASELINE>"
        '<AOT_QUANTIFICATION_VALUE unit="none">1000.0</AOT_QUANTIFICATION_VALUE>'
        f'<BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>{offsets}</Product>'
    )
    return root


def landsat(folder, sensor, day, qa=None, level="L2SP"):
    """A Collection 2 product whose band n holds 10 000 + 1000 n."""
    product = f"{sensor}_{level}_190028_{day}_20231001_02_T1"
    numbers = (1, 2, 3, 4, 5, 7) if sensor == "LE07" else range(1, 8)
    prefix = "SR_" if level == "L2SP" else ""
    even = {f"{prefix}B{n}": 10_000 + 1000 * n for n in numbers}
    for name, value in (even | {"ST_B10": 44_000, "ST_QA": 9, "QA_RADSAT": 0, "VAA": 5}).items():
        write(folder / product / f"{product}_{name}.TIF", np.full((4, 4), value, np.uint16), 30)
    qa = np.full((4, 4), 21824) if qa is None else qa
    write(folder / product / f"{product}_QA_PIXEL.TIF", qa.astype(np.uint16), 30, nodata=1)
    (folder / product / f"{product}_thumb_small.jpeg").write_bytes(b"a picture")
    groups = {"LEVEL1_RADIOMETRIC_RESCALING": ("2.0000E-05", "-0.100000")}
    if level == "L2SP":
        groups = {"LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": ("2.75e-05", "-0.2"), **groups}
    lines = ["    SUN_ELEVATION = 30.00000000"]
    for group, (scale, offset) in groups.items():
        lines += [f"  GROUP = {group}"]
        lines += [f"    REFLECTANCE_MULT_BAND_{n} = {scale}" for n in numbers]
        lines += [f"    REFLECTANCE_ADD_BAND_{n} = {offset}" for n in numbers]
    (folder / product / f"{product}_MTL.txt").write_text("\n".join(lines))
    return folder / product


def days(cube):
    return cube.time.dt.strftime("%Y-%m-%d").values.tolist()
