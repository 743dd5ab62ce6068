"""Keeps the primary comparison on record, so that it cannot be chosen after the results."""

from collections.abc import Mapping
from datetime import UTC, datetime

from endostride.config.schema import Config
from endostride.errors import DamagedFile, StudyError
from endostride.formats.versions import Document
from endostride.jobs import paths
from endostride.study.record import MEAN, Comparison, Row, StudyRecord
from endostride.tasks.task import Task

Primary = tuple[Comparison, str] | None


class _Record(Document):
    KIND = "primary"

    first_run: dict[str, dict[str, str]]
    """By `_key`: each primary comparison that tables were made for, with the day of the first."""
    reworded: tuple[str, ...] = ()
    """The keys under which nothing is in the words of release 0.1.0 that has others now."""


def described(primary: Primary) -> str | None:
    if not primary:
        return None
    (cell, other), metric = primary

    def named(row: Row) -> str:
        return ", ".join(
            filter(
                None,
                (
                    row.encoder,
                    row.arm,
                    row.family,
                    row.panel,
                    row.stride and f"stride {row.stride}",
                ),
            )
        )

    clips = {"": "", MEAN: ", as the mean over both strides' clips"}.get(
        cell.at, f", at stride {cell.at}"
    )
    sides = f"{named(cell.row)} against {named(other.row)}"
    if other.protocol != cell.protocol:
        sides += f" ({other.protocol})"
    return f"{cell.task} {metric} ({cell.protocol}) of {sides}{clips}"


def _described_by_first_release(
    config: Config, tasks: Mapping[str, Task], primary: Primary
) -> str | None:
    """Release 0.1.0 had no matrix for frame tasks or for the Euclidean distance. So for the same
    settings, it recorded the comparison of Table 1."""
    if not primary:
        return None
    (cell, other), metric = primary
    probe = config.evaluate.probes[0]
    if tasks[cell.task].level == "frame":
        at = ""
    elif config.probes[probe]["kind"] == "euclidean" and cell.protocol != probe:
        at = cell.row.own_stride or str(config.primary_eval_stride)
    else:
        return described(primary)
    pair = Comparison(cell._replace(protocol=probe, at=at), other._replace(protocol=probe))
    return described((pair, metric))


def _read() -> _Record:
    try:
        return _Record.read(paths.PRIMARY) if paths.PRIMARY.exists() else _Record(first_run={})
    except DamagedFile as error:
        raise StudyError(
            f"{paths.PRIMARY} cannot be read: {error.reason}. Restore it from a copy; or delete "
            "it, which forgets what the primary comparison has been."
        ) from error


def _key(config: Config, rule: str) -> str:
    """Each study of each data set has its own primary comparison."""
    if rule == "stride":
        return config.dataset
    datasets = dict.fromkeys(task.dataset or config.dataset for task in config.msn.tasks.values())
    return f"{rule}: {', '.join(datasets)}"


def _history(
    record: _Record, config: Config, rule: str, tasks: Mapping[str, Task], primary: Primary
) -> dict[str, str]:
    """Returns each primary comparison that the study has had, with the day of its first run."""
    key = _key(config, rule)
    history = dict(record.first_run.get(key, {}))
    if rule == "stride" and key not in record.reworded:
        before, now = _described_by_first_release(config, tasks, primary), described(primary)
        if now and before in history:
            history[now] = history.pop(before)
    return history


def earlier_primaries(
    config: Config, rule: str, tasks: Mapping[str, Task], primary: Primary
) -> tuple[str, ...]:
    """Returns the other primary comparisons that this folder has had for the study of `rule`."""
    history = _history(_read(), config, rule, tasks, primary)
    present = described(primary)
    return tuple(f"{text} (from {day})" for text, day in history.items() if text != present)


def record_primary(study: StudyRecord) -> None:
    present = described(study.primary)
    if not present:
        return
    record, key = _read(), _key(study.config, study.rule)
    history = _history(record, study.config, study.rule, study.tasks, study.primary)
    history.setdefault(present, datetime.now(UTC).date().isoformat())
    reworded = tuple(dict.fromkeys([*record.reworded, key]))
    _Record(first_run=record.first_run | {key: history}, reworded=reworded).write(paths.PRIMARY)
