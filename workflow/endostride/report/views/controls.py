"""The tables that tell what the scores rest on: the controls, the data and the training runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from endostride.config.base import SPLITS
from endostride.data.clips import ClipGrid
from endostride.errors import listed
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.metrics.intervals import Interval
from endostride.probes.controls import SHIFTS
from endostride.report.focus import first_task, is_named_by_stride, labelled_task
from endostride.report.numbers import Numbers
from endostride.report.results import Results, View
from endostride.report.summary import Key
from endostride.report.table import Table, bounds, number
from endostride.report.wording import capital
from endostride.tasks.task import Task

_SHIFTED = "… with labels shifted in time"
_COSINE = "cosine_to_natural_order"


def _controls(results: Results) -> list[list[tuple[str, str, str, str]]]:
    """Sections of lines: a label, a task, a protocol and a metric."""
    task = first_task(results)
    name, metric = task.name, "auroc" if task.kind == "binary" else task.metric
    return [
        [
            (
                f"{capital(results.shown(name))}, linear probe, {results.title(name, metric)}",
                name,
                "linear",
                metric,
            ),
            ("… within patients", name, "linear", "within_patient_auroc"),
            ("… of the site alone", name, "linear", f"{metric}_site_only"),
            (_SHIFTED, name, "linear_shuffled_labels", metric),
            ("… with shuffled frames", name, "linear_shuffled_frames", metric),
            ("… with the centre frame's label", name, "linear_centre_labels", metric),
            ("… and only that frame, repeated", name, "linear_repeated_frames", metric),
        ],
        [
            ("Mahalanobis, AUROC, held out", name, "mahalanobis", "auroc"),
            (_SHIFTED, name, "mahalanobis_shuffled_labels", "auroc"),
            ("… fitted in sample", name, "mahalanobis_in_sample", "auroc"),
            (
                "… in sample, labels shifted in time",
                name,
                "mahalanobis_in_sample_shuffled_labels",
                "auroc",
            ),
        ],
        [
            ("Cosine to the clip shuffled", name, "linear_shuffled_frames", _COSINE),
            ("Cosine to its centre repeated", name, "linear_repeated_frames", _COSINE),
            ("Video identity, balanced accuracy", "video", "identity", "balanced_accuracy"),
            ("… by chance", "video", "identity", "chance"),
            ("Site identity, balanced accuracy", "site", "identity", "balanced_accuracy"),
            ("… by chance", "site", "identity", "chance"),
            ("Effective rank", "embedding", "spectrum", "effective_rank"),
        ],
    ]


def controls_table(results: Results) -> Table:
    diagnosed = {entry.cell.row for entry in results.study.entries if entry.diagnostic}
    views = [view for view in results.views if view.row in diagnosed] or results.subjects
    header = [
        f"Stride {view.at}"
        if is_named_by_stride(results, view)
        else results.name(view).replace(", ", "\n")
        for view in views
    ]
    table = Table("controls", "Diagnostics, not results.", ["Diagnostic", *header])
    if not diagnosed:
        table.note("All controls are switched off.")
        return table
    numbers = Numbers(results, table)
    for section in _controls(results):
        table.sections.append([])
        for label, task, protocol, metric in section:
            keys = [results.key(view, task, protocol, metric) for view in views]
            if not any(map(results.has, keys)):
                continue
            if protocol.endswith("shuffled_labels"):
                table.sections[-1] += _over_shifts(numbers, label, keys)
                continue
            show = numbers.fixed if metric.endswith(("chance", "_only")) else numbers.score
            digits = 1 if metric == "effective_rank" else 3
            table.sections[-1].append([label, *(show(key, digits) for key in keys)])
    numbers.finish("Diagnostics, not results,")
    if results.study.folds:
        table.note(
            "The lines on shifted labels, cosines, video identity and effective rank are means "
            "over the folds."
        )
    return table


def _over_shifts(numbers: Numbers, label: str, keys: Sequence[Key]) -> list[list[str]]:
    numbers.table.note(
        f"Shifted labels keep their runs, but no longer match the picture: a score inside their "
        f"range, over {SHIFTS} shifts and all seeds, shows no signal. Labels that never change "
        "within a video are swapped between videos instead."
    )

    def over(key: Key, word: str) -> np.ndarray:
        return numbers.results.values(key._replace(metric=f"{key.metric}_{word}_of_shifts"))

    ends = [(over(key, "least").min(), over(key, "most").max()) for key in keys]
    return [
        [label, *(number(over(key, "mean").mean()) for key in keys)],
        ["… their range", *(bounds(Interval(0, 0, *each), digits=2) for each in ends)],
    ]


def _clip_grids(results: Results, index: DatasetIndex) -> dict[str, list[ClipGrid]]:
    """For each kind of clip, by its description."""
    config = results.config
    if not any(task.has_strides for task in results.study.tasks.values()):
        return {}
    lengths = sorted({arm.clip.frames for arm in config.arms})
    return {
        f"of {frames} frames at stride {stride}" if lengths[1:] else f"at stride {stride}": [
            ClipGrid.of(video, frames, stride, config.evaluate.hop) for video in index.videos
        ]
        for frames in lengths
        for stride in config.strides
    }


def too_short(results: Results) -> list[str]:
    index, sentences = results.indices[labelled_task(results.study.tasks).name], []
    for kind, grids in _clip_grids(results, index).items():
        pairs = zip(index.videos, grids, strict=True)
        if names := [
            f"{results.video_name(v.name)} ({v.role})" for v, grid in pairs if not len(grid.centres)
        ]:
            sentences.append(
                f"Too short for an evaluation clip {kind}: {listed(names, 30)}. They are not "
                "scored there; a smaller stride or clip.frames would keep them."
            )
    return sentences


def data_table(results: Results) -> Table:
    task = labelled_task(results.study.tasks)
    index = results.indices[task.name]
    roles = [f"fold {fold}" for fold in results.study.folds] or list(SPLITS)
    roles += {video.role for video in index.videos}.difference(roles)
    table = Table("data", f"The data set {results.data_name()}.", ["", *roles])
    having = "… with a polyp" if task.name == "polyp" else f"… with {results.shown(task.name)}"
    counts = [
        (f"{capital(results.noun)}s", lambda group: len({video.patient for video in group}), True),
        (
            having,
            lambda group: len({v.patient for v in group if v.positive_frames}),
            task.labels.flags,
        ),
        ("Videos", len, results.noun != "video"),
        ("Frames", lambda group: sum(video.frames for video in group), True),
        ("… labelled", lambda group: sum(v.labelled_frames for v in group), task.labels.columns),
        (having, lambda group: sum(video.positive_frames for video in group), task.labels.flags),
    ]
    groups = [[video for video in index.videos if video.role == role] for role in roles]
    rows = [[label, *(f"{count(g):,}" for g in groups)] for label, count, shown in counts if shown]
    table.sections += [rows, []]
    for kind, grids in _clip_grids(results, index).items():
        pairs = list(zip(index.videos, grids, strict=True))
        spans = [np.ptp(grid.offsets) / video.fps for video, grid in pairs]
        span = " to ".join(dict.fromkeys(number(s, 2) for s in (min(spans), max(spans))))
        clips = [sum(len(g.centres) for v, g in pairs if v.role == role) for role in roles]
        table.sections[-1].append([f"Clips {kind} ({span} s)", *(f"{n:,}" for n in clips)])
    table.notes = list(filter(None, [index.credit, *too_short(results)]))
    return table


def videos_table(task: Task) -> pd.DataFrame:
    index = DatasetIndex.read(task.index)
    shown = {"patient", "site", "split", "frames", "fps", "labelled_frames"}
    rows = [{"video": video.name, **video.model_dump(include=shown)} for video in index.videos]
    table = pd.DataFrame(rows)
    if task.labels.flags:
        name = f"{task.name}_frames"
        table[name if name not in table else "positive_frames"] = [
            video.positive_frames for video in index.videos
        ]
    return table.assign(
        split=["test" if video.fold else video.split for video in index.videos],
        synthetic=index.synthetic,
        fold=[video.fold for video in index.videos],
        dataset=[video.dataset or index.name for video in index.videos],
    )


def training_table(results: Results) -> Table:
    rows = []
    for row, folders in results.study.encoders().items():
        for folder, entry in folders.items() if row.stride else ():
            if measured := read_card(folder).performance:
                device = f"{measured['processes']} × {measured['device']}"
                precision = "bf16" if measured["bf16"] else measured.get("precision", "float32")
                rows.append(
                    [
                        f"{results.name(View(row))}, seed {entry.seed}"
                        + (entry.fold and f", fold {entry.fold}"),
                        f"{device}, {precision}",
                        number(measured["clips_per_second"], 1),
                        f"{measured['data_wait_share']:.0%}",
                        *(number(measured[name], 0) for name in ("peak_host_mb", "peak_gpu_mb")),
                    ]
                )
    header = ["Run", "Device", "Clips/s", "Waiting\nfor data", "Peak host\nMB", "Peak GPU\nMB"]
    return Table(
        "training", "Pre-training, as measured in each run's last attempt.", header, [rows]
    )
