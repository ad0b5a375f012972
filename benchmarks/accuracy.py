"""The default model beside a random forest, on spatial folds of the real data sets."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import riemdask as rd
from benchmarks.common import row
from tests.helpers import spatial_folds
from tests.real import FOLDER


def compare(name, samples, tested):
    """`tested` holds one mask of test items per fold."""
    right = [], []
    flat, labels = samples.dropna("time").values.reshape(len(samples), -1), samples.label.values
    for test in tested:
        forest = RandomForestClassifier(200, random_state=0).fit(flat[~test], labels[~test])
        ours = rd.default_classifier().fit(samples[~test], labels[~test])
        right[0].extend(ours.predict(samples[test]).values == labels[test])
        right[1].extend(forest.predict(flat[test]) == labels[test])
    row(name, len(right[0]), *(f"{np.mean(r):.3f} ({len(r) - sum(r)} errors)" for r in right))


def main():
    row("Data", "Tested", "Default model", "Random forest, 200 trees", header=True)
    for name, folder in ("Rondônia", "rondonia"), ("Mato Grosso", "mato_grosso"):
        samples = rd.read_samples(FOLDER / folder / "samples.csv.gz")
        compare(name, samples, [spatial_folds(samples) == fold for fold in range(3)])
    cube = rd.open_cube(FOLDER / "slovenia" / "scenes", masks=FOLDER / "slovenia" / "clouds")
    samples = rd.extract_samples(cube, FOLDER / "slovenia" / "LULC.tif")
    columns, rows = ~cube.odc.geobox.transform @ (samples.x.values, samples.y.values)
    compare("Slovenia", samples, [(rows // 20 + columns // 20) % 2 == 1])


if __name__ == "__main__":
    main()
