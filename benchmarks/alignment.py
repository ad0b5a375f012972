"""What `Align` does for a simulated shift of the bands, and between real seasons."""

import numpy as np
import scipy.linalg
import xarray as xr
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.common import row
from tests.real import FOLDER


def pipeline(*align):
    return make_pipeline(
        rd.SeasonalCovariance(), *align, rd.TangentSpace(), rd.KernelDiscriminant()
    )


def trained(*align, **shape):
    region = rd.simulate_crops((256, 256), **shape)
    samples = rd.extract_samples(region.cube, region.truth, max_per_class=300)
    return pipeline(*align).fit(samples, samples.label)


def shifted(cube):
    """As another sensor would see it: each band leaks into the others, and has its own gain."""
    random, size = np.random.default_rng(0), cube.sizes["band"]
    mixing = scipy.linalg.expm(0.1 * random.standard_normal((size, size))) * random.uniform(
        1.5, 3, size
    )
    mixed = xr.dot(xr.DataArray(mixing, dims=("new", "band")), cube, dim="band")
    return mixed.rename(new="band").assign_coords(band=cube.band)


def accuracy(result, region):
    return float((result.label == region.truth).mean())


def main():
    choices = (), (rd.Align(),), (rd.Align("rescale"),)
    row("Target", "No alignment", "recenter", "rescale", header=True)
    target, models = rd.simulate_crops((256, 256), seed=1), [trained(*align) for align in choices]
    for name, cube in {
        "Simulated, no shift": target.cube,
        "Simulated, bands mixed": shifted(target.cube),
    }.items():
        row(name, *(f"{accuracy(rd.predict_map(model, cube), target):.3f}" for model in models))

    samples = rd.read_samples(FOLDER / "mato_grosso" / "samples.csv.gz")
    years = samples.date[:, 0].dt.year.values
    for source, year in (2014, 2015), (2015, 2014), (2015, 2013):
        train, test = samples[years == source], samples[years == year]
        test = test[test.label.isin(train.label).values]
        scores = (
            pipeline(*align).fit(train, train.label).score(test, test.label) for align in choices
        )
        row(f"Mato Grosso, {source} to {year} ({len(test)} series)", *(f"{s:.3f}" for s in scores))


if __name__ == "__main__":
    main()
