"""Keeps the primary comparison on record, so that it cannot be chosen after the results.

The primary comparison is the one difference between two scores that a study sets out to test. Each
one that a results folder has had is kept in words, with the day of its first run. Its margin
is the difference that is too small to matter, and is kept with it.
"""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

from endostride.config.schema import Config
from endostride.errors import DamagedFile, StudyError
from endostride.formats.versions import Document
from endostride.jobs import paths
from endostride.metrics import metric_named
from endostride.study.address import MEAN, Address, Comparison
from endostride.study.record import StudyRecord
from endostride.tasks.task import Task
from endostride.upgrade.primaries import as_first_recorded


class _Record(Document):
    KIND = "primary"

    first_run: dict[str, dict[str, str]]
    """By `Design.primary_key`: each primary comparison that has had tables, with its first day."""
    reworded: tuple[str, ...] = ()
    """The keys whose history is already in the present wording, so that it needs no upgrade."""


def _ends_at_one(task: Task, metric_name: str) -> bool:
    """Tells whether a metric has no unit, and no value above 1, as AUROC, F1 and kappa do."""
    metric = metric_named(metric_name, task.kind)
    return bool(metric and metric.limits[1] == 1)


def margin_for(study: StudyRecord, address: Address) -> float:
    """Returns `statistics.margin` if it is on the scale of this score, and else NaN.

    Its scale is that of the primary comparison. All metrics that end at 1 count as one scale.
    """
    margin = study.config.statistics.margin
    scale = study.primary.first if study.primary else address
    is_same_score = (address.task, address.metric) == (scale.task, scale.metric)
    both_end_at_one = all(
        _ends_at_one(study.tasks[score.task], score.metric) for score in (address, scale)
    )
    return margin if margin and (is_same_score or both_end_at_one) else math.nan


def require_usable_margin(
    config: Config, tasks: Mapping[str, Task], primary: Comparison | None
) -> None:
    """Refuses a margin that would make any two encoders equivalent, such as 2 for 2 %."""
    margin = config.statistics.margin
    if not (margin and primary and margin >= 1):
        return
    if _ends_at_one(tasks[primary.first.task], primary.first.metric):
        raise StudyError(
            f"statistics.margin is {margin:g}, but {primary.first.metric} is at most 1. "
            f"For {margin:g} percentage points, write {margin / 100:g}."
        )


def described(primary: Comparison | None, margin: float | None = None) -> str | None:
    """Returns the words in which a primary comparison is recorded."""
    if not primary:
        return None
    first, second = primary
    sides = f"{_name(first)} against {_name(second)}"
    if second.protocol != first.protocol:
        sides += f" ({second.protocol})"
    if first.eval_stride == MEAN:
        sides += ", as the mean over both strides' clips"
    elif first.eval_stride:
        sides += f", at stride {first.eval_stride}"
    if margin:
        sides += f", with a margin of {margin:g}"
    return f"{first.task} {first.metric} ({first.protocol}) of {sides}"


def _name(row: Address) -> str:
    words = [row.encoder, row.arm, row.family, row.panel]
    if row.stride:
        words.append(f"stride {row.stride}")
    return ", ".join(filter(None, words))


def _read() -> _Record:
    try:
        return _Record.read(paths.PRIMARY) if paths.PRIMARY.exists() else _Record(first_run={})
    except DamagedFile as error:
        raise StudyError(
            f"{paths.PRIMARY} cannot be read: {error.reason}. Restore it from a copy; or delete "
            "it, which forgets what the primary comparison has been."
        ) from error


def _history(
    record: _Record, key: str, config: Config, tasks: Mapping[str, Task], primary: Comparison | None
) -> dict[str, str]:
    """Returns each primary comparison that the study has had, with the day of its first run."""
    history = dict(record.first_run.get(key, {}))
    if primary and key == config.dataset and key not in record.reworded:
        before = described(as_first_recorded(config, tasks[primary.first.task], primary))
        now = described(primary)
        if now and before and before in history:
            history[now] = history.pop(before)
    return history


def earlier_primaries(
    key: str, config: Config, tasks: Mapping[str, Task], primary: Comparison | None
) -> tuple[str, ...]:
    """Returns the other primary comparisons that this folder has on record under `key`."""
    history = _history(_read(), key, config, tasks, primary)
    present = described(primary, config.statistics.margin)
    return tuple(f"{text} (from {day})" for text, day in history.items() if text != present)


def record_primary(study: StudyRecord) -> None:
    """Puts the study's primary comparison on record, unless it is there already."""
    present = described(study.primary, study.config.statistics.margin)
    if not present:
        return
    record = _read()
    key = study.primary_key
    history = _history(record, key, study.config, study.tasks, study.primary)
    history.setdefault(present, datetime.now(UTC).date().isoformat())
    reworded = tuple(dict.fromkeys([*record.reworded, key]))
    _Record(first_run=record.first_run | {key: history}, reworded=reworded).write(paths.PRIMARY)
