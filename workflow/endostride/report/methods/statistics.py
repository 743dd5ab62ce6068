"""methods.tex and references.bib: what a study did, in the sentences that any study needs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from endostride.config.base import SPLITS
from endostride.formats.atomic import write_text
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.encoder import read_card
from endostride.formats.frames import FrameStore
from endostride.jobs import paths
from endostride.probes.thresholds import YES_OR_NO_KINDS
from endostride.report.choices import choices_of, exceptions, tuned_by
from endostride.report.latex import latex_prose
from endostride.report.methods.encoders import input_of, origin_of
from endostride.report.patients import PATIENT, patient_noun
from endostride.report.results import Results
from endostride.report.summary import keys_of
from endostride.report.verdicts import verdict
from endostride.report.wording import CITATION_MARK, cite, counted, joined
from endostride.study.record import Row

Paragraphs = Mapping[str, Iterable[str]]
"""Sentences of plain text, by heading."""
_SOURCES = {
    "real-colon": "biffi2024realcolon",
    "cholec80": "twinanda2016cholec80",
    "polypsset": "wang2021polypsset",
}


def write_methods(results: Results, paragraphs: Paragraphs) -> None:
    lines, keys = [r"% Needs no package. Give references.bib to \bibliography.", r"{\sloppy"], set()
    for heading, sentences in paragraphs.items():
        if not (written := [sentence.split(CITATION_MARK) for sentence in sentences if sentence]):
            continue
        lines += ["", rf"\noindent\textbf{{{heading}.}}"]
        for parts in written:
            keys |= set(parts[1::2])
            lines.append("".join(map(_as_latex, parts, range(len(parts)))))
        lines.append(r"\par\smallskip")
    entries = (Path(__file__).parent / "templates/references.bib").read_text().strip().split("\n\n")
    cited = [entry for entry in entries if re.split("[{,]", entry)[1] in keys]
    methods, references = paths.prose(results.folder)
    write_text(methods, "\n".join([*lines, "}", ""]))
    write_text(references, "\n\n".join(cited) + "\n")


def _as_latex(part: str, place: int) -> str:
    """Text and keys take turns."""
    return rf"~\cite{{{part}}}" if place % 2 else " " * part.startswith(" ") + latex_prose(part)


def about_data(results: Results, index: DatasetIndex) -> Iterator[str]:
    """Yields the sentences on a data set: its size, its split and how its frames were stored."""
    own = [video for video in index.videos if video.split != "external"]
    noun = patient_noun(results.study, index)
    source = cite(_SOURCES[index.kind]) if index.kind in _SOURCES else ""
    videos = counted(len(own), "video")
    if noun != "video":
        videos += f" of {counted(_patients(own), noun)}"
    frames = sum(video.frames for video in own)
    yield f"The data were {results.shown(index.name)}{source}: {videos}, with {frames:,} frames."
    if index.synthetic:
        yield "They are synthetic, and show nothing about patients."
    if folds := results.study.folds:
        kinds = {"site": " that each leave out a site", "published": ", as published"}
        kind = kinds.get(str(results.config.split.folds), "")
        yield (
            f"The {noun}s were cross-validated in {len(folds)} folds{kind}. Whatever this study "
            f"trained was trained again in each fold, with some of the other {noun}s held out for "
            "validation."
        )
    else:
        sizes = joined(_patients(v for v in own if v.split == split) for split in SPLITS)
        yield f"The training, validation and test splits held {sizes} {noun}s, and shared none."
    if noun != PATIENT:
        yield (
            "A video whose patient was not known counted for itself, so one person may have been "
            "in both training and test."
        )
    external = (video.dataset or index.name for video in index.videos if video.split == "external")
    for name in dict.fromkeys(external):
        count = counted(_patients(index.tested(name)), patient_noun(results.study, index, name))
        yield f"An external test on {count} of {results.shown(name)} was only scored."
    sides = joined(f"{side} × {side}" for side in _stored_sides(results, index.name))
    yield (
        f"Images were scaled to {sides} pixels, and stored as JPEG of quality "
        f"{results.config.frames.quality}."
    )


def _patients(videos: Iterable[IndexedVideo]) -> int:
    return len({video.patient for video in videos})


def _stored_sides(results: Results, dataset: str) -> list[int]:
    """Returns each size in pixels at which some encoder read the data set's frames."""
    indices = (DatasetIndex.read(path) for path in results.study.indices)
    stores = {index.videos[0].store for index in indices if index.name == dataset}
    return sorted({FrameStore(store).info.size for store in stores})


def about_encoder(results: Results, row: Row) -> str:
    """Returns the sentences on an encoder that is compared with: its origin, size and input."""
    folder, entry = next(iter(results.study.encoders()[row].items()))
    card = read_card(folder)
    options = results.config.encoders.get(row.encoder)
    origin = origin_of(card, replaced_weights=bool(getattr(options, "weights", None)))
    text = f"The encoder “{results.shown(row.encoder)}” was {origin}."
    if entry.encoder_has_one_seed:
        text += " It comes from a single seed."
    if takes := input_of(card):
        text += f" It took {takes}"
        clips = (e.sampling.frames for e in results.study.entries if e.sampling)
        if not card.frames and max(clips) > 1:
            text += ", and a clip was the mean of its frames' features"
        text += "."
    return text


def about_probe(name: str, kind: str, given: Mapping[str, Any]) -> str:
    """`given` are its settings."""

    def grid() -> str:
        return (
            f" for up to {counted(given['epochs'], 'epoch')}, with a learning rate of "
            f"{joined(given['learning_rate'], 'or')} and a weight decay of "
            f"{joined(given['weight_decay'], 'or')}."
        )

    weighted = ", with the classes weighted equally" if given.get("balanced") else ""
    match kind:
        case "linear":
            what = (
                f"was an L2 logistic regression on standardised features{weighted}, with an "
                f"inverse strength of {joined(given['c'], 'or')}."
            )
        case "euclidean":
            what = "was the distance from the mean of the negative training samples."
        case "mahalanobis":
            what = (
                "was the distance from a Gaussian of the negative training samples, with a shrunk "
                f"covariance{cite('ledoit2004covariance')}."
            )
        case "knn":
            what = (
                f"was a vote of the {given['k']} nearest training samples by cosine, weighted at "
                f"a temperature of {given['temperature']:g}{cite('caron2021dino')}."
            )
        case "attentive":
            what = (
                f"was a learned query of depth {given['depth']} on the frozen encoder's "
                f"tokens{cite('assran2025vjepa2')}, trained{grid()}"
            )
        case "temporal":
            what = (
                f"was {'a causal' if given['causal'] else 'an offline'} multi-stage temporal "
                f"convolutional network{cite('farha2019mstcn')} of "
                f"{counted(given['stages'], 'stage')}, {given['layers']} layers and "
                f"{given['channels']} channels, trained{grid()}"
            )
        case "finetune":
            what = f"trained the whole encoder with a linear layer{grid()}"
        case _:
            what = f"was {kind}."
    return f"The {name} probe {what}"


def about_choices(results: Results, has_alarms: bool = False) -> Iterator[str]:
    """Yields what each probe chose, by which metric and on whom, as its fits recorded it."""
    units = f"{results.noun}s"
    entries = [e for e in results.entries.values() if e.scores and not e.diagnostic]
    record = choices_of(results, (entry.cell for entry in entries))
    by_metric: dict[tuple[str, str], dict[str, None]] = {}
    for (task, protocol), metric in tuned_by(results, record).items():
        by_metric.setdefault((task, metric), {})[results.probe_title(protocol)] = None
    for (task, metric), probes in by_metric.items():
        yield (
            f"For {results.shown(task)}, the settings of the {joined(probes)} "
            f"{'probes' if len(probes) > 1 else 'probe'} were chosen by {metric} on the validation "
            f"{units}."
        )
    rules = {e.decides_at_half for e in entries if e.decides and e.task.kind in YES_OR_NO_KINDS}
    on_val = f"the threshold with the best F1 on the validation {units}"
    if rules == {False}:
        yield f"A probe answered yes from {on_val}."
    elif True in rules:
        yield (
            "As in the paper, the linear probe of an encoder's main scores answered yes from a "
            "probability of 0.5 on."
        )
        if False in rules:
            yield f"On clips that the strides share, it used {on_val}."
    if has_alarms:
        yield f"Alarms used {on_val if True in rules else 'that threshold too'}."
    yield from exceptions(results, record)


def about_statistics(results: Results, primary: str) -> Iterator[str]:
    """Yields the sentences on seeds, intervals and tests. `primary` describes that comparison."""
    study = results.study
    noun = results.noun
    main = (entry for entry in study.entries if entry.seeded and not entry.cell.row.panel)
    seeds = len({entry.seed for entry in main} - {None})
    if seeds > 1:
        yield f"For the main results, whatever depends on a seed was run with {seeds} seeds."
    elif seeds:
        yield "Results that depend on a random seed come from a single one."
    if study.folds:
        yield f"Each score was computed on the predictions of all folds' test {noun}s together."
        yield from _about_ranks(results)
        if any(entry.cell.on for entry in study.entries):
            yield "External data were scored by each fold's probe, and those scores were averaged."
    over_seeds = " and the variance between seeds" if seeds > 1 else ""
    yield (
        f"The 95% intervals use Student's t with a jackknife over test {noun}s{over_seeds}, and "
        f"differences are paired by {noun}. None is given for fewer than "
        f"{results.config.statistics.min_patients} {noun}s."
    )
    if study.folds:
        yield (
            "The variance was corrected for the overlap of the folds' training "
            f"sets{cite('nadeau2003inference')}."
        )
    if primary:
        yield f"The primary comparison was {primary}."
    if study.earlier_primaries:
        yield "It was changed after results of an earlier one had been computed."
    yield from _about_secondary(results)
    if primary:
        yield "No other difference was given a verdict."
    yield f"All of it was run with endostride {version('endostride')}{cite('endostride')}."


def _about_ranks(results: Results) -> Iterator[str]:
    """Yields how the folds' scores were put on one scale, where a metric ranks them."""
    ranked = [name for name, task in results.study.tasks.items() if task.kind in YES_OR_NO_KINDS]
    if not ranked:
        return
    yield (
        "For AUROC and average precision, each fold's scores were first replaced by ranks in which "
        "both classes weigh alike."
    )
    rows = results.metrics.query("metric == 'missing_classes' and on == '' and fold != ''")
    if folds := list(dict.fromkeys(rows.loc[rows["task"].isin(ranked), "fold"])):
        yield (
            f"Where a fold's test lacked a class ({'folds' if len(folds) > 1 else 'fold'} "
            f"{joined(folds)}), the other folds' scores of that class stood in for the ranking."
        )


def _about_secondary(results: Results) -> Iterator[str]:
    declared = len(results.study.family)
    if not declared:
        return
    tested = sum(bool(verdict(results, *keys_of(*each))) for each in results.study.family)
    text = f"The design fixed {counted(declared, 'secondary comparison')}"
    if tested < declared:
        text += f", of which {tested or 'none'} could be tested"
    yield f"{text}."
    if tested > 1:
        yield f"Holm's method{cite('holm1979procedure')} corrected for these {tested}."
