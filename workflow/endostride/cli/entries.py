"""Chooses the study's result that `score` applies or `export` writes, as the flags describe it.

An entry is the study's record of one result: its encoder, task, probe, seed and fold, and where its
files are. Entries that differ only in their fold are alternatives.
"""

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from endostride.cli.one_video import spacing_flag
from endostride.cli.study import config_of
from endostride.config.base import parse_stride
from endostride.config.parts import is_plugin
from endostride.errors import StudyError
from endostride.running.inspection import is_current
from endostride.running.plans import build_plan, started_studies
from endostride.study.choosing import matching
from endostride.study.record import Entry, StudyRecord
from endostride.tasks.task import Task

APPLICABLE_PROBES = ("linear", "attentive", "finetune")
_WHY_NOT_APPLICABLE = {
    "knn": "k-NN is made of its training patients' embeddings",
    "temporal": "MS-TCN reads a whole video, and has no answer for a single clip",
    "euclidean": "an anomaly score is a distance, and no probability",
    "mahalanobis": "an anomaly score is a distance, and no probability",
}


def studies_here(arguments: Namespace, files: list[Path]) -> list[StudyRecord]:
    """Returns the study that the command is about, and then any other that was run here."""
    started = started_studies()
    study = next((record for record in started if record.rule == "stride"), None)
    if arguments.configfile or not study:
        study = build_plan(config_of(files)).study
    return [study, *(other for other in started if other is not study)]


def probe_options(study: StudyRecord, entry: Entry) -> dict[str, Any]:
    """Returns the settings of the entry's probe, with its `kind`."""
    name = entry.cell.protocol
    usual = {"kind": "linear", **study.config.evaluate.probe.model_dump()}
    return dict(study.probe_options.get(name) or study.config.probes.get(name) or usual)


def probe_kind(study: StudyRecord, entry: Entry) -> str:
    """Returns the kind of the entry's probe, such as "linear"."""
    return probe_options(study, entry)["kind"]


def choose_entries(
    study: StudyRecord, arguments: Namespace, why_not: Callable[[Task], str], may_fit: bool
) -> list[Entry]:
    """Returns the first entry that is all that the arguments ask for, and its alternatives.

    `why_not` gives the reason that rules a task out, or "". With `may_fit`, a study without a
    linear probe gets an entry for one, which has embeddings but no scores.
    """
    entries: Sequence[Entry] = [
        entry
        for entry in study.entries
        if entry.cell.protocol in study.probes and entry.subset.is_whole
        if not (entry.cell.external or entry.diagnostic)
    ]
    entries = matching(entries, task=arguments.task)
    if not entries:
        raise StudyError("This study has no task with a probe.")
    suited = [entry for entry in entries if not why_not(entry.task)]
    if not suited:
        task = entries[0].task
        raise StudyError(f"endostride {arguments.command} refuses {task.name}: {why_not(task)}.")
    entries = matching(
        suited,
        encoder=arguments.encoder,
        arm=arguments.arm,
        seed=arguments.seed,
        fold=arguments.fold,
        stride=arguments.stride and spacing_flag(arguments, "stride", 1, parse_stride),
    )
    planned = [entry for entry in entries if entry.scores]
    first = (planned or entries)[0]
    same = (first.cell.line, first.cell.task)
    entries = [entry for entry in entries if (entry.cell.line, entry.cell.task) == same]
    entries = _of_one_probe(study, entries, arguments, may_fit)
    return [entry for entry in entries if entry.seed == entries[0].seed]


def _of_one_probe(
    study: StudyRecord, entries: list[Entry], arguments: Namespace, may_fit: bool
) -> Sequence[Entry]:
    """Returns the entries of the probe that --probe names, or of the usual one.

    That is the attentive probe if it comes first, and else the linear one.
    """
    name = arguments.probe
    kinds = {entry.cell.protocol: probe_kind(study, entry) for entry in entries}
    if name is None:
        first = entries[0].cell.protocol
        linear = next((probe for probe, kind in kinds.items() if kind == "linear"), None)
        if kinds[first] == "attentive" and entries[0].scores:
            name = first
        elif linear or may_fit:
            name = linear or "linear"
        else:
            name = next((probe for probe in kinds if kinds[probe] in APPLICABLE_PROBES), first)
    if name == "linear" and name not in kinds and may_fit:
        embedded = [entry for entry in entries if entry.features]
        if embedded:
            return [_with_linear_probe(entry) for entry in embedded]

    chosen = matching(entries, probe=name)
    kind = kinds[name]
    if not chosen[0].scores:
        raise StudyError(
            f"The study does not fit {name} on {chosen[0].cell.encoder}, since {chosen[0].note}. "
            "Choose another with --encoder or --probe."
        )
    reason = ""
    if is_plugin(kind):
        reason = "a plug-in leaves only its scores, and no weights"
    elif kind not in APPLICABLE_PROBES:
        reason = _WHY_NOT_APPLICABLE.get(kind, "it gives no scores for classes")
    if reason:
        raise StudyError(
            f"endostride {arguments.command} refuses the probe {name}: {reason}. It takes a probe "
            "of the kind linear, attentive or finetune."
        )
    return chosen


def _with_linear_probe(entry: Entry) -> Entry:
    """Returns an entry for a linear probe on the same embeddings, which the study has not run."""
    cell = entry.cell._replace(protocol="linear")
    return entry.model_copy(update={"cell": cell, "scores": None, "decides": True})


def require_finished(study: StudyRecord, entry: Entry) -> None:
    """Raises a StudyError unless what the entry's model is made of is there, and is up to date."""
    needs_embeddings = probe_kind(study, entry) == "linear" and not entry.task.target_kind.shape
    needed = [entry.task.index, entry.encoder, entry.features if needs_embeddings else entry.scores]
    if not all(path and path.exists() for path in needed):
        raise StudyError(
            f"There is no finished study here with {entry.cell.encoder} and the probe "
            f"{entry.cell.protocol}. Give its folder with -d, and see endostride status."
        )
    assert entry.encoder
    if entry.features and entry.features.exists() and not is_current(entry.features, entry.encoder):
        raise StudyError(
            f"The embeddings in {entry.features} are not those of the present weights. Run the "
            "study first."
        )


def model_name(study: StudyRecord, entry: Entry, stride: int | str | None) -> str:
    """Returns the encoder's name, with its arm, stride, seed and fold where it has those."""
    row = entry.cell.row
    parts = [study.config.report.shown(row.encoder)]
    if row.arm:
        parts.append(row.arm)
    if stride:
        parts.append(f"stride {stride}")
    if entry.seed is not None:
        parts.append(f"seed {entry.seed}")
    if entry.fold:
        parts.append(f"fold {entry.fold}")
    return ", ".join(parts)
