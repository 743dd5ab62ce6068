"""Writes the methods' paragraph on the encoders: their pre-training, and the baselines.

A row is one encoder. It is the study's own if it is among the pre-trained ones that the study is
about, and has a `panel` if it is an ablation. A card is the description that is stored beside an
encoder's weights. An arm is one combination of the values under `sweep`, and an entry is one
planned fit of a probe.
"""

from collections.abc import Iterator
from pathlib import Path

from endostride.formats.encoder import EncoderCard, read_card
from endostride.report.methods.corpus import corpus_sentences
from endostride.report.methods.origins import (
    input_of,
    network,
    objective_name,
    origin_of,
    training_sentences,
)
from endostride.report.methods.sentences import sentence
from endostride.report.methods.skipping import skipping_sentences
from endostride.report.results import Results
from endostride.report.wording import counted, joined
from endostride.study.address import Address
from endostride.study.record import Entry


def paragraph(results: Results) -> Iterator[str]:
    """Yields the sentences on pre-training, and then those on each baseline."""
    # Arms and strides of one objective differ only in what the sweep's sentences say.
    cards: dict[str, EncoderCard] = {}
    for row, folders in results.study.own_encoders().items():
        if not row.panel and row.encoder not in cards:
            cards[row.encoder] = read_card(next(iter(folders)))
    for name, card in cards.items():
        yield from _pretraining(results, name, card)
    if "sweep" in results.study.sections:
        yield from _sweep(results)
    if cards:
        yield from corpus_sentences(results)
        if "pretrain" in results.study.sections:
            yield from skipping_sentences(results.config.arms)
    if results.study.checkpoints:
        yield _checkpoints(results)
    baselines = (
        _baseline(results, row, folders)
        for row, folders in results.study.encoders().items()
        if not (results.is_own(row) or row.panel)
    )
    yield from dict.fromkeys(baselines)


def _pretraining(results: Results, name: str, card: EncoderCard) -> Iterator[str]:
    """Yields the sentences on how one encoder was pre-trained."""
    opening = "We" if name == card.kind else f"For {results.shown(name)}, we"
    start = f"the encoder “{results.shown(card.start)}”" if card.start else "scratch"
    ending = f", on {input_of(card)}."
    if of_images := card.image_architecture:
        ending += f" A patch had {of_images.patch} × {of_images.patch} pixels."
    if shape := card.architecture:
        ending += (
            f" A token covered {shape.patch} × {shape.patch} pixels of "
            f"{counted(shape.tubelet, 'frame')}."
        )
    yield sentence(
        f"{opening} pre-trained {network(card)} from {start} with ",
        objective_name(card) or results.shown(card.kind),
        ending,
    )
    yield from training_sentences(card)


def _sweep(results: Results) -> Iterator[str]:
    """Yields a sentence on each setting that was varied, other than the objective."""
    for key in results.config.sweep:
        if key != "pretrain.objective":
            arms = (arm for arm in results.config.arms if key in arm.coordinates)
            tried = joined(dict.fromkeys(arm.coordinates[key] for arm in arms))
            yield f"The setting {key} was varied over {tried}, in place of any value above."


def _checkpoints(results: Results) -> str:
    """Returns the sentence on the encoders that were kept before the end of their runs."""
    shares = sorted({point.share for point in results.study.checkpoints})
    fold = f" of fold {results.study.folds[0]}" if results.study.folds else ""
    return (
        f"The encoder was also kept after {joined(f'{100 * share:g}%' for share in shares)} of the "
        f"steps, and probed on the validation {results.noun}s{fold} alone. Every test score is "
        "that of the last step."
    )


def _baseline(results: Results, row: Address, folders: dict[Path, Entry]) -> str:
    """Returns the sentences on an encoder that is compared with: its origin, size and input."""
    folder, entry = next(iter(folders.items()))
    card = read_card(folder)
    options = results.config.encoders.get(row.encoder)
    origin = origin_of(card, replaced_weights=bool(getattr(options, "weights", None)))
    ending = "."
    if entry.encoder_has_one_seed:
        ending += " It comes from a single seed."
    if takes := input_of(card):
        ending += f" It took {takes}"
        samplings = (entry.sampling for entry in results.study.entries if entry.sampling)
        if not card.frames and any(sampling.frames > 1 for sampling in samplings):
            ending += ", and a clip was the mean of its frames' features"
        ending += "."
    return sentence(f"The encoder “{results.shown(row.encoder)}” was ", origin, ending)
