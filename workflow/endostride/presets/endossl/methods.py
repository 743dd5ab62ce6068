"""What the EndoSSL study did, for the methods section of a paper."""

from collections.abc import Iterator

from endostride.formats.encoder import read_card
from endostride.presets.endossl.page import primary_described
from endostride.presets.endossl.tables import TASK_NAMES, folders_of, rows_of
from endostride.report.methods import encoders as encoder_text
from endostride.report.methods import statistics as methods
from endostride.report.methods.statistics import Paragraphs
from endostride.report.results import Results
from endostride.report.wording import cite, counted, joined, spacing

_CORPUS = {"train": "training", "unlabelled": "unlabelled", "both": "training and unlabelled"}
_USE = {
    "supervised": "It was fine-tuned whole, as a supervised baseline.",
    "frozen": "It was probed as it is.",
}


def paragraphs(results: Results) -> Paragraphs:
    primary = primary_described(results)[0] if results.primary else ""
    return {
        **{TASK_NAMES[task]: _task(results, task) for task in results.indices},
        "Encoders": _encoders(results),
        "Probes": _probes(results),
        "Statistics": methods.about_statistics(results, primary),
    }


def _task(results: Results, task: str) -> Iterator[str]:
    yield from methods.about_data(results, results.indices[task])
    phases = results.config.msn.phases
    samples = f"Frames {spacing(phases.every)} apart" if phases and task == "phases" else "Boxes"
    classes = len(results.indices[task].classes)
    yield f"{samples} were classified into {classes} classes, and scored by macro F1."


def _encoders(results: Results) -> Iterator[str]:
    yield f"The protocol follows Hirsch et al.{cite('hirsch2023endossl')}."
    variants = {variant.name: variant for variant in results.config.msn.rows}
    for row in rows_of(results):
        if not (folders := list(folders_of(results, row).values())):
            continue
        if row.family != "msn":
            yield f"{methods.about_encoder(results, row)} {_USE[row.family]}"
            continue
        card = read_card(folders[0])
        given = variants[row.encoder]
        yield (
            f"{results.shown(row.encoder)} was {encoder_text.network(card)}, pre-trained from "
            f"{results.shown(card.start or 'scratch')} on each task's {_CORPUS[given.corpus]} "
            f"videos as a Masked Siamese Network{cite('assran2022msn')}, on "
            f"{encoder_text.input_of(card)}: {given.epochs:g} epochs in batches of "
            f"{given.batch_size}, a learning rate of {given.learning_rate:g}, "
            f"{given.prototypes} prototypes, {given.focal_views} focal views, and "
            f"{given.mask_ratio:.0%} of the anchor's patches dropped."
        )


def _probes(results: Results) -> Iterator[str]:
    msn, ran = results.config.msn, [entry for entry in results.study.entries if entry.scores]
    yield f"Probes were fitted on the training {results.noun}s."
    for kind, title in results.study.probes.items():
        if any(entry.cell.protocol == kind for entry in ran):
            yield methods.about_probe(title, kind, getattr(msn, kind).model_dump())
    if any(entry.cell.protocol == "temporal" for entry in ran):
        features = "frozen" if msn.temporal.features == "frozen" else "fine-tuned"
        yield (
            "MS-TCN took the features of the fine-tuned network for a supervised baseline, and the "
            f"{features} features for MSN."
        )
    yield from methods.about_choices(results)
    if shares := sorted({entry.cell.fraction for entry in ran} - {1}):
        yield (
            f"Probes were also fitted on {joined(f'{100 * each:g}%' for each in shares)} of the "
            f"training videos, in {counted(msn.low_shot.draws, 'draw')} each, with one seed."
        )
    if seeds := {entry.seed for entry in ran if entry.cell.row.panel}:
        yield (
            f"Ablations were run with {counted(len(seeds), 'seed')}, and scored on the validation "
            "videos."
        )
