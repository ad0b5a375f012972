"""Each public estimator, with an input that it can learn from and a setting to search."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

import riemdask as rd
from riemdask.imagery.polarimetry import element_names
from tests.helpers import labelled_signals

CLAUSES = {
    "plain arrays": "It takes NumPy and Dask arrays, as well as xarray.",
    "new items": "It has a result for each item, also for those that it did not learn from.",
    "no pass": "A lazy result is made without computing anything.",
    "any axes": "Items may lie along any number of axes.",
    "one item": "An item may come alone.",
    "bad items": "A bad item gets NaN, a status and a warning. Otherwise it must raise.",
    "names": "Channels are matched by name.",
}


@dataclass(frozen=True)
class Case:
    estimator: Any
    items: xr.DataArray
    """With the items first, and the channels or regions by name."""
    y: Any
    grid: dict[str, list]
    """One setting with two values. Without any, that of the last step is searched."""
    then: list = field(default_factory=list)
    """The steps that make a prediction of its result."""
    least: float = 0.85
    """The score to beat on held-out items, which a dummy does not reach."""
    scoring: Any = None
    exempt: dict[str, str] = field(default_factory=dict)
    """The `CLAUSES` that have no meaning for it, and why."""
    maker: Any = None
    """The function that gives this pipeline."""

    def __post_init__(self):
        assert self.exempt.keys() <= CLAUSES.keys()

    def __repr__(self):
        return (self.maker or type(self.estimator)).__name__


def frozen(values):
    values = np.array(values)
    values.flags.writeable = False
    return values


def items_of(values, channels="abcd"):
    names = None if channels is None else list(channels)
    return rd.as_items(frozen(values), channels=names, subject=np.arange(len(values)) % 4)


def flat(values):
    return np.reshape(np.asarray(values), (len(values), -1))


def first_band(bank):
    return bank[:, 0]


def imagery():
    series = SIGNALS.values
    neighbourhoods = frozen(series[..., :27].reshape(120, 4, 3, 9))
    windows = xr.DataArray(neighbourhoods, SIGNALS.coords, (*SIGNALS.dims, "neighbour"))
    scattering = series[:, :3] + 1j * np.roll(series[:, :3], 1, axis=0) / 10
    products = scattering[:, :, None] * scattering[:, None].conj()
    names = element_names("C", 3)
    elements = [getattr(products[:, int(n[1]) - 1, int(n[2]) - 1], n[4:] or "real") for n in names]
    return [
        Case(rd.SeasonalCovariance(), SIGNALS, LABELS, {"n_terms": [4, 8]}, OF_MATRICES),
        Case(
            rd.Window(3),
            windows,
            LABELS,
            {"time": ["samples", "channels"]},
            [rd.Covariance("oas"), *OF_MATRICES],
        ),
        Case(rd.Multilook(), items_of(np.stack(elements, 1), names), LABELS, {}, OF_MATRICES),
        Case(
            rd.default_classifier(),
            SIGNALS,
            LABELS,
            {"seasonalcovariance__n_terms": [4, 8]},
            maker=rd.default_classifier,
        ),
    ]


def descriptors():
    nearest = [rd.NearestCentroid()]
    return [
        Case(rd.Covariance("oas"), SIGNALS, LABELS, {"method": ["sample", "huber"]}, OF_MATRICES),
        Case(rd.Covariance("tyler"), SIGNALS, LABELS, {"center": [True, False]}, OF_MATRICES),
        Case(rd.NCMSG(), SIGNALS, LABELS, {"beta": [0.01, 0.1]}, nearest),
        Case(rd.Gaussian(), SIGNALS, LABELS, {"method": ["sample", "oas"]}, nearest),
        Case(rd.HeteroscedasticPCA(1), SIGNALS, LABELS, {"rank": [1, 2]}, nearest),
    ]


def of_matrices():
    metrics, counts = {"metric": ["riemann", "logeuclid"]}, {"n_components": [3, 4]}
    one_domain = {
        "no pass": "Items that name no known domain are aligned on their own mean.",
        "one item": "One item has no mean but itself.",
    }
    return [
        Case(
            rd.Align("rescale"),
            MATRICES,
            LABELS,
            {"method": ["recenter", "rescale"]},
            OF_MATRICES,
            exempt=one_domain,
        ),
        Case(rd.KMeans(3), MATRICES, None, {"n_clusters": [2, 3]}, least=-100),
        Case(rd.NearestCentroid(), MATRICES, LABELS, metrics),
        Case(rd.NearestCentroid("wasserstein"), MATRICES, LABELS, {"metric": ["kl", "euclid"]}),
        Case(rd.TangentSpace(), MATRICES, LABELS, metrics, OF_VECTORS),
        Case(rd.GOPSA(None), MATRICES, NUMBERS, {"penalty": [0.1, 10]}),
        Case(rd.ReduceRank(3), MATRICES, LABELS, {"rank": [3, 4]}, OF_MATRICES),
        Case(rd.LogDiagonal(), MATRICES, LABELS, {}, OF_VECTORS),
        Case(rd.CSP(), MATRICES, LABELS, counts, OF_VECTORS),
        Case(rd.SPoC(), MATRICES, NUMBERS, counts, [rd.Ridge()]),
    ]


def of_vectors():
    vectors = items_of(rd.TangentSpace().fit_transform(MATRICES), None)
    unnamed = {"names": "Features have no names."}
    like_scikit_learn = unnamed | {
        "any axes": "X is (sample, feature), as scikit-learn's own checks demand.",
        "one item": "scikit-learn's own checks demand that one axis be refused.",
        "bad items": "scikit-learn's own checks demand that NaN be refused.",
    }
    both = frozen(np.column_stack([NUMBERS, -2 * NUMBERS]))
    penalties = {"penalty": [0.1, 10]}
    return [
        *(
            Case(estimator, vectors, y, grid, exempt=unnamed)
            for estimator, y, grid in [
                (rd.LinearDiscriminant(), LABELS, {"shrinkage": [0.1, 0.9]}),
                (rd.KernelDiscriminant(30), LABELS, {"penalty": [0.1, 10]}),
                (rd.Logistic(), LABELS, penalties),
                (rd.Ridge(), NUMBERS, penalties),
                (rd.DomainIntercept(None), NUMBERS, penalties),
            ]
        ),
        Case(
            rd.connectivity.LassoBank(),
            vectors,
            both,
            {"ratio": [0.5, 0.05]},
            exempt=like_scikit_learn,
        ),
        Case(
            rd.connectivity.RandomizedLasso(10),
            vectors,
            NUMBERS,
            {"per_fit": [2, 5]},
            [rd.Ridge()],
            exempt=like_scikit_learn,
        ),
    ]


def meeg():
    filters = rd.FilterBank([(0, 20), (10, 45)], rate=100)
    bank = filters.transform(SIGNALS).assign_coords(label=("item", LABELS), age=("item", NUMBERS))
    recipe = {"reference": None, "FilterBank": filters.settings}
    bank = bank.copy(data=frozen(bank)).assign_attrs(recipe=recipe)
    of_banks = [FunctionTransformer(first_band), *OF_MATRICES]
    banded = {"plain arrays": "The dimension `frequency` tells bands from items."}
    classifier, regressor = rd.meeg.classifier, rd.meeg.regressor
    return [
        Case(filters, SIGNALS, LABELS, {"order": [2, 4]}, of_banks),
        Case(
            rd.CrossSpectra(10, 30, 0.1, real=True, rate=100),
            SIGNALS,
            LABELS,
            {"low": [10, 20]},
            of_banks,
        ),
        Case(
            classifier(),
            bank,
            LABELS,
            {"logistic__penalty": [0.1, 10]},
            exempt=banded,
            maker=classifier,
        ),
        Case(regressor(), MATRICES, NUMBERS, {"reducerank__rank": [3, 4]}, maker=regressor),
        Case(
            rd.meeg.Decoder(classifier(domain=None), "label"),
            bank,
            None,
            {"model__logistic__penalty": [0.1, 10]},
            exempt=banded,
        ),
        Case(
            rd.meeg.Decoder(regressor(), "age"),
            bank,
            None,
            {"model__ridge__penalty": [0.1, 10]},
            exempt=banded,
        ),
    ]


def connectivity():
    cohort = rd.simulate_connectomes(48, 8, n_times=400)
    regions = list("abcdefgh")
    coords = {"subject": [f"s{n}" for n in range(48)], "region": regions}
    structure = xr.DataArray(
        frozen(cohort.structure), coords | {"region2": regions}, ("subject", "region", "region2")
    )
    series = xr.DataArray(frozen(cohort.series), coords, ("subject", "region", "time"))
    subjects = {
        "any axes": "Subjects lie along one axis.",
        "bad items": "A subject is too dear to be dropped: the error names it and its region.",
    }

    def drivers_found(selection, *_):
        """True selections less false ones."""
        chosen = selection.probabilities_ >= selection.cutoff
        return (cohort.drivers & chosen).sum() - (~cohort.drivers & chosen).sum()

    return [
        Case(
            rd.connectivity.StructureToFunction("bonferroni"),
            structure,
            series.values,
            {"ratio": [0.9, 0.1]},
            least=-0.9,
            exempt=subjects,
        ),
        Case(
            rd.connectivity.GraphicalModel(cohort.support),
            series,
            frozen(cohort.structure[:, 0, 1]),
            {"shrinkage": [None, "oas"]},
            [FunctionTransformer(flat), rd.Ridge()],
            least=0.5,
            exempt=subjects,
        ),
        Case(
            rd.connectivity.StabilitySelection(
                rd.connectivity.StructureToFunction(cohort.support), n_splits=10
            ),
            structure,
            series.values,
            {"per_fit": [2, 3]},
            least=20,
            scoring=drivers_found,
            exempt={"new items": "It reports on the cohort of its fit, and predicts nothing."},
        ),
    ]


def hpca():
    power = rd.simulate_hpca("2d", [24], n_points=8).power
    power = power.copy(data=frozen(power)).assign_coords(region=list("abcdefghi"))
    return [
        Case(
            rd.hpca.HybridPCA(),
            power,
            None,
            {"max_components": [1, 2]},
            least=-30,
            exempt={
                "any axes": "Subjects lie along one axis.",
                "one item": "The number of axes tells the design, so one subject keeps its own.",
            },
        )
    ]


_signals, _labels = labelled_signals()
SIGNALS, LABELS = items_of(_signals), frozen(_labels)
MATRICES = rd.Covariance().transform(SIGNALS)
MATRICES.values.flags.writeable = False
NUMBERS = frozen(np.log(MATRICES[:, 0, 0].values / MATRICES[:, 1, 1].values))
OF_VECTORS = [LogisticRegression()]
OF_MATRICES = [rd.TangentSpace(), *OF_VECTORS]

CASES = [
    case
    for group in (descriptors, of_matrices, of_vectors, imagery, meeg, connectivity, hpca)
    for case in group()
]
