"""What the EndoSSL study did, for the methods section of a paper."""

from collections.abc import Iterator

from endostride.formats.encoder import read_card
from endostride.report import methods
from endostride.report.methods import Paragraphs, cite, joined, spacing
from endostride.report.numbers import counted
from endostride.report.results import Results
from endostride.studies.endossl.page import primary_described
from endostride.studies.endossl.tables import TASK_NAMES, folders_of, rows_of


def paragraphs(results: Results) -> Paragraphs:
    primary = primary_described(results)[0] if results.primary else ""
    return {
        **{TASK_NAMES[task]: _task(results, task) for task in results.indices},
        "Encoders": _encoders(results),
        "Probes": _probes(results),
        "Statistics": methods.about_statistics(results, primary, results.config.msn.seeds),
    }


def _task(results: Results, task: str) -> Iterator[str]:
    yield from methods.about_data(results, results.indices[task])
    phases = results.config.msn.phases
    samples = f"Frames {spacing(phases.every)} apart" if phases and task == "phases" else "Boxes"
    classes = len(results.indices[task].classes)
    yield f"{samples} were classified into {classes} classes, and scored by macro F1."


def _encoders(results: Results) -> Iterator[str]:
    yield f"The protocol follows Hirsch et al.{cite('hirsch2023endossl')}."
    variants, others = {each.name: each for each in results.config.msn.rows}, dict[str, list[str]]()
    for row in rows_of(results):
        for folder in list(folders_of(results, row).values())[:1]:
            card, name = read_card(folder), results.shown(row.encoder)
            if row.family != "msn":
                others.setdefault(row.family, []).append(methods.about_encoder(name, card))
                continue
            given = variants[row.encoder]
            videos = {"train": "training", "both": "training and unlabelled"}.get(
                given.corpus, given.corpus
            )
            yield (
                f"{name} was {methods.network(card)}, pre-trained from "
                f"{results.shown(given.start or 'scratch')} on each task's {videos} videos as a "
                f"Masked Siamese Network{cite('assran2022msn')}: {given.epochs:g} epochs in "
                f"batches of {given.batch_size}, a learning rate of {given.learning_rate:g}, "
                f"{given.prototypes} prototypes, {given.focal_views} focal views, and "
                f"{given.mask_ratio:.0%} of the anchor's patches dropped."
            )
    for family, names in others.items():
        yield f"The {family} baselines were {joined(names)}."


def _probes(results: Results) -> Iterator[str]:
    msn, ran = results.config.msn, [entry for entry in results.study.entries if entry.scores]
    yield methods.CHOSEN_ON_VALIDATION
    for kind, title in results.study.probes.items():
        if any(entry.cell.protocol == kind for entry in ran):
            yield methods.about_probe(title, kind, getattr(msn, kind).model_dump())
    if shares := sorted({entry.cell.fraction for entry in ran} - {1}):
        yield (
            f"Probes were also fitted on {joined(f'{100 * each:g}%' for each in shares)} of the "
            f"training videos, in {counted(msn.low_shot.draws, 'draw')} each."
        )
    yield "Ablations were scored on the validation patients." * bool(msn.panels)
