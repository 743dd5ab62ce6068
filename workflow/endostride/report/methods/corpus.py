"""Writes the methods' sentences on what pre-training saw: its corpus.

An encoder's card lists the videos that it has seen, and an index lists a data set's videos. A row
is one encoder, and has a `panel` if it is an ablation. An arm is one combination of the values
under `sweep`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from endostride.config.parts import OBJECTIVES, dataset_named, objective_named
from endostride.formats.encoder import EncoderCard, read_card
from endostride.report.results import Results
from endostride.report.wording import counted, joined, spacing
from endostride.study.address import Address


def corpus_sentences(results: Results) -> Iterator[str]:
    """Yields whose videos the own encoders saw, how they were sampled, and in which folds."""
    rows = {row: folders for row, folders in results.study.own_encoders().items() if not row.panel}
    cards = [read_card(folder) for folders in rows.values() for folder in folders]
    yield _data(results, cards)
    if "pretrain" in results.study.sections:
        yield from _sampling(results)
    if results.study.folds:
        yield from _folds(results, list(rows))


def _data(results: Results, cards: Sequence[EncoderCard]) -> str:
    """Returns the sentence that names each data set, and the part of it that was trained on."""
    seen: dict[str, set[str]] = {}
    for card in cards:
        for video in card.seen:
            # A card also lists what its start has seen, which is told with the start.
            if video.dataset in results.config.datasets and video.dataset in (card.dataset or ""):
                seen.setdefault(video.dataset, set()).add(video.name)
    scored: dict[str, set[str]] = {}
    for index in results.indices.values():
        scored.setdefault(index.name, set()).update(video.name for video in index.videos)

    parts = []
    for name, videos in seen.items():
        if name not in scored:
            parts.append(f"the whole of {results.shown(name)}")
            continue
        task = next(task for task, index in results.indices.items() if index.name == name)
        part = f"the training {results.noun_of(task)}s of {results.shown(name)}"
        if further := len(videos - scored[name]):
            noun = "image" if results.study.tasks[task].of_stills else "video"
            part += f" (with {counted(further, f'further {noun}')} that no probe saw)"
        parts.append(part)
    return f"Pre-training saw {joined(parts or [f'the training {results.noun}s'])}, and no more."


def _sampling(results: Results) -> Iterator[str]:
    """Yields how far apart the frames of a clip and the single images were."""
    config = results.config
    if any(arm.trains_on_clips for arm in config.arms):
        distances = joined(map(spacing, config.strides), "or")
        yield f"The frames of a training clip were {distances} apart."
        for stride in config.training_strides:
            if stride not in config.strides:
                yield f"With the stride {stride}, each clip took one of these at random."
    if _has_videos_in_its_corpus(results):
        spacings: dict[str, dict[str, None]] = {}
        for arm in config.arms:
            if arm.objective in OBJECTIVES and (objective := objective_named(arm.objective)).every:
                spacings.setdefault(objective.title, {})[spacing(arm.every)] = None
        for title, own in spacings.items():
            yield f"From each video, {title} took images {joined(own, 'or')} apart."


def _has_videos_in_its_corpus(results: Results) -> bool:
    """Tells whether any data set that is trained on has videos, and not only still images."""
    config = results.config
    names = {name for arm in config.arms for name in arm.datasets or [config.dataset]}
    return not all(dataset_named(config.datasets[name].kind).has_stills for name in names)


def _folds(results: Results, rows: Sequence[Address]) -> Iterator[str]:
    """Yields which encoders were trained once for all folds, and that the others were not."""
    served: dict[Address, dict[Path, set[str]]] = {row: {} for row in rows}
    for entry in results.study.entries:
        if entry.encoder and entry.cell.row in served:
            served[entry.cell.row].setdefault(entry.encoder, set()).add(entry.fold)
    every_fold = set(results.study.folds)
    once = [
        row for row, runs in served.items() if all(folds == every_fold for folds in runs.values())
    ]
    if not once:
        yield "Each fold had a pre-training of its own."
    elif len(once) == len(rows):
        yield "These data are the same in every fold, so each encoder was trained once for all."
    else:
        names = joined(f"“{results.name(row)}”" for row in once)
        yield (
            f"The data of {names} are the same in every fold, so it was trained once for all. Any "
            "other encoder was trained anew in each fold."
        )
