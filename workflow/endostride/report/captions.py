"""The figures' captions. The report shows them, and macros.tex offers them to a paper."""

from endostride.report.focus import first_task
from endostride.report.results import Results
from endostride.report.wording import capital
from endostride.study.record import MEAN


def figure_captions(results: Results) -> dict[str, str]:
    """Returns each figure's caption, by the figure's name."""
    return {
        "comparison": (
            "Each score, and under it the paired differences. Bars are 95% intervals, where there "
            "are any. Dotted lines mark a constant answer, or no difference." + _own_clips(results)
        ),
        "curves": _curves(results),
        "layers": "Each block's features, probed on their own. Bands are 95% intervals.",
        "anomaly_roc": (
            "ROC curves of the distance from the negative training samples, with their AUROC. "
            f"The dotted line is chance.{_bands(results)}{_own_clips(results)}"
        ),
        "anomaly_timeline": "The anomaly score over time in the first test videos"
        + (", under the first seed." if _has_seeds(results) else "."),
        "umap": _umap(results),
        "frames": "One moment, sampled at each stride.",
        "matrix": "Each encoder at each stride, on shared clips. Compare within a column.",
        "stride_curves": "Each score against the stride.",
        "loss": _loss(results),
        "worst_clips": (
            "The worst mistakes at the threshold of the alarms, each from another video"
            + (", under the first seed." if _has_seeds(results) else ".")
        ),
    }


def _has_seeds(results: Results) -> bool:
    return len({entry.seed for entry in results.study.entries} - {None}) > 1


def _bands(results: Results) -> str:
    return " Bands show the range over seeds." if _has_seeds(results) else ""


def _own_clips(results: Results) -> str:
    if len({view.at for view in results.subjects}) < 2:
        return ""
    return " Each stride has clips of its own, so a gap between strides is only a description."


def shared_clips(results: Results, at: str) -> str:
    """Returns where in the matrix a comparison is made, such as "on the clips of stride 1"."""
    if at == MEAN:
        first, second = results.config.compared_strides
        return f"averaged over the shared clips of strides {first} and {second}"
    return f"on the shared clips of stride {at}"


def _curves(results: Results) -> str:
    task = first_task(results)
    key = results.headline
    text = (
        f"ROC and precision–recall curves of the {results.probe_title(key.protocol)} probe for "
        f"{results.shown(task.name)}"
    )
    in_matrix = key.protocol not in results.study.probes
    if in_matrix:
        text += f", {shared_clips(results, key.at)}"
    if task.kind == "binary":
        text += ". The legends give AUROC and average precision."
    else:
        text += ", as the mean over classes."
    own_clips = "" if in_matrix else _own_clips(results)
    return f"{text} Dotted lines are chance.{_bands(results)}{own_clips}"


def _umap(results: Results) -> str:
    which = ["the first seed"] if _has_seeds(results) else []
    if results.study.folds and results.subjects[0].row.stride:
        which.append(f"fold {results.study.folds[0]}, which was pre-trained on some of them")
    encoder = f", by the encoder of {' and of '.join(which)}" if which else ""
    samples = f"samples of the tested {results.noun}s"
    return capital(
        f"a map (UMAP) of up to {results.config.umap.max_clips:,} {samples}{encoder}. Similar "
        "features lie close together. Islands that match single videos say nothing about the label."
    )


def _loss(results: Results) -> str:
    runs = [folders for row, folders in results.study.encoders().items() if row.stride]
    text = "The loss in pre-training."
    if any(len(folders) > 1 for folders in runs):
        over = "seeds and folds" if results.study.folds else "seeds"
        text += f" Bands show the range over {over}."
    if len(runs) > 1:
        text += " The lines are of different exercises, so the loss does not rank them."
    return text
