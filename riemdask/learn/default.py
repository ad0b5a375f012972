"""The ready-made model for image time series."""

from sklearn.pipeline import Pipeline, make_pipeline

from riemdask.features.seasonal import SeasonalCovariance
from riemdask.features.tangent import TangentSpace
from riemdask.learn.kernel import KernelDiscriminant


def default_classifier(season: tuple[str, str] | None = None) -> Pipeline:
    """`SeasonalCovariance`, `TangentSpace` and `KernelDiscriminant`, for (item, band, time).

    Parameters
    ----------
    season
        The first and last day, such as ``("09-01", "08-31")``; by default, learnt in `fit`.
    """
    return make_pipeline(
        SeasonalCovariance(season, residual_weight=0.16), TangentSpace(), KernelDiscriminant()
    )
