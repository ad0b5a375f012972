"""An M/EEG model's scores on held-out subjects or sites."""

from functools import partial

from riemdask.meeg.evaluation import ALL, Evaluation
from riemdask.plot.meeg import plot_evaluation
from riemdask.report.pages import printable
from riemdask.report.summary import Summary, summary_formats

_MOST_SHOWN = 40


def text(evaluation: Evaluation) -> str:
    """Each group's main score, if there are few groups; then all scores of the pooled items."""
    scores, metric = evaluation.scores, evaluation.main_score
    each = scores[metric].unstack()[evaluation.contenders].drop(index=ALL)
    each = each.rename(index=printable).rename_axis(index=None, columns=metric)
    pooled = scores.loc[ALL].rename_axis(index=None, columns="pooled")
    tables = [each, pooled] if len(each) <= _MOST_SHOWN else [pooled]
    return "\n\n".join(table.to_string(float_format="{:.3f}".format) for table in tables)


def _summary(evaluation: Evaluation) -> Summary:
    scores, groups = evaluation.scores, evaluation.predictions["group"]
    return Summary(
        "Prediction from M/EEG",
        f"Scores of {len(groups):,} items, in {groups.nunique():,} held-out groups",
        scores.loc[ALL].round(3).astype(str).reset_index(),
        ["The dummy predicts the most frequent class, or the training mean."],
        scores.reset_index(),
        {"Scores of each group": partial(plot_evaluation, evaluation)},
    )


FORMATS = summary_formats(_summary)
