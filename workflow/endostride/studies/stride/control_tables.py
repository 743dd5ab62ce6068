"""The tables that tell what the scores rest on: the controls, the data and the training runs."""

import numpy as np
import pandas as pd

from endostride.config.base import SPLITS
from endostride.data.clips import ClipGrid
from endostride.errors import listed
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.report.general_table import tested_on
from endostride.report.numbers import Numbers, capital
from endostride.report.results import Results, View
from endostride.report.table import Table, number
from endostride.studies.stride.focus import first_task, labelled_task
from endostride.tasks.task import Task

_COSINE = "cosine_to_natural_order"


def _controls(results: Results) -> list[list[tuple[str, str, str, str]]]:
    """Sections of lines: a label, a task, a protocol and a metric."""
    task = first_task(results)
    name, metric = task.name, "auroc" if task.kind == "binary" else task.metric
    return [
        [
            (f"{capital(name)} probe, {results.title(name, metric)}", name, "linear", metric),
            ("… with shuffled labels", name, "linear_shuffled_labels", metric),
            ("… with shuffled frames", name, "linear_shuffled_frames", metric),
            ("… with the centre frame repeated", name, "linear_repeated_frames", metric),
        ],
        [
            ("Mahalanobis, AUROC, held out", name, "mahalanobis", "auroc"),
            ("… with shuffled labels", name, "mahalanobis_shuffled_labels", "auroc"),
            ("… fitted in sample", name, "mahalanobis_in_sample", "auroc"),
            (
                "… in sample, shuffled labels",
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
    only_strides = results.subjects[0].row.stride and not results.config.arms[1:]
    header = [
        f"Stride {view.at}" if only_strides else results.name(view).replace(", ", "\n")
        for view in results.subjects
    ]
    table = Table(
        "controls", f"Diagnostics, not results, {tested_on(results)}.", ["Diagnostic", *header]
    )
    if not any(entry.diagnostic for entry in results.study.entries):
        table.note("All controls are switched off.")
        return table
    numbers = Numbers(results, table)
    table.note("With shuffled labels, a score far from chance comes from the protocol.")
    for section in _controls(results):
        table.sections.append([])
        for label, task, protocol, metric in section:
            keys = [results.key(view, task, protocol, metric) for view in results.subjects]
            if any(map(results.has, keys)):
                show = numbers.fixed if metric == "chance" else numbers.score
                digits = 1 if metric == "effective_rank" else 3
                table.sections[-1].append([label, *(show(key, digits) for key in keys)])
    return table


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
        if names := [f"{v.name} ({v.split})" for v, grid in pairs if not len(grid.centres)]:
            sentences.append(f"Too short for an evaluation clip {kind}: {listed(names, 30)}.")
    return sentences


def data_table(results: Results) -> Table:
    task = labelled_task(results.study.tasks)
    index, table = (
        results.indices[task.name],
        Table("data", f"The data set {results.data_name()}.", ["", *SPLITS]),
    )
    having = "… with a polyp" if task.name == "polyp" else f"… with {task.name}"
    counts = [
        ("Patients", lambda group: len({video.patient for video in group}), True),
        (
            having,
            lambda group: len({v.patient for v in group if v.positive_frames}),
            task.labels.flags,
        ),
        ("Videos", len, True),
        ("Frames", lambda group: sum(video.frames for video in group), True),
        ("… labelled", lambda group: sum(v.labelled_frames for v in group), task.labels.columns),
        (having, lambda group: sum(video.positive_frames for video in group), task.labels.flags),
    ]
    groups = [[video for video in index.videos if video.split == split] for split in SPLITS]
    rows = [[label, *(f"{count(g):,}" for g in groups)] for label, count, shown in counts if shown]
    table.sections += [rows, []]
    for kind, grids in _clip_grids(results, index).items():
        pairs = list(zip(index.videos, grids, strict=True))
        spans = [np.ptp(grid.offsets) / video.fps for video, grid in pairs]
        span = " to ".join(dict.fromkeys(number(s, 2) for s in (min(spans), max(spans))))
        clips = [sum(len(g.centres) for v, g in pairs if v.split == split) for split in SPLITS]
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
    return table.assign(synthetic=index.synthetic)


def training_table(results: Results) -> Table:
    rows = []
    for row, folders in results.study.encoders().items():
        for folder, seed in folders.items() if row.stride else ():
            if measured := read_card(folder).performance:
                device = f"{measured['processes']} × {measured['device']}"
                rows.append(
                    [
                        f"{results.name(View(row))}, seed {seed}",
                        f"{device}, bf16" if measured["bf16"] else device,
                        number(measured["clips_per_second"], 1),
                        f"{measured['data_wait_share']:.0%}",
                        *(number(measured[name], 0) for name in ("peak_host_mb", "peak_gpu_mb")),
                    ]
                )
    header = ["Run", "Device", "Clips/s", "Waiting\nfor data", "Peak host\nMB", "Peak GPU\nMB"]
    return Table(
        "training", "Pre-training, as measured in each run's last attempt.", header, [rows]
    )
