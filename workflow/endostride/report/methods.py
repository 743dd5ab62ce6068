"""methods.tex and references.bib: what a study did, in the sentences that any study needs."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from endostride.config.architectures import size_name
from endostride.config.base import SPLITS
from endostride.formats.atomic import write_text
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import EncoderCard
from endostride.formats.frames import FrameStore
from endostride.plan import paths
from endostride.report.latex import latex_prose
from endostride.report.numbers import counted
from endostride.report.results import Results

Paragraphs = Mapping[str, Iterable[str]]
"""Sentences of plain text, by heading."""
_MARK = "\0"
"""Around a citation's key. No name that a user can give holds it."""
_SOURCES = {
    "real-colon": "biffi2024realcolon",
    "cholec80": "twinanda2016cholec80",
    "polypsset": "wang2021polypsset",
}


def cite(key: str) -> str:
    return f"{_MARK}{key}{_MARK}"


def write_methods(results: Results, paragraphs: Paragraphs) -> None:
    lines, keys = [r"% Needs no package. Give references.bib to \bibliography.", r"{\sloppy"], set()
    for heading, sentences in paragraphs.items():
        if not (written := [sentence.split(_MARK) for sentence in sentences if sentence]):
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


def joined(items: Iterable[Any], word: str = "and") -> str:
    *first, last = (f"{each:g}" if isinstance(each, float) else str(each) for each in items)
    return f"{', '.join(first)} {word} {last}" if first else last


def spacing(value: int | str) -> str:
    return counted(value, "frame") if isinstance(value, int) else f"{value[:-1]} s"


def about_data(results: Results, index: DatasetIndex) -> Iterator[str]:
    own, split = (
        [video for video in index.videos if video.split != "external"],
        results.config.split,
    )

    def patients(videos: Iterable[Any]) -> int:
        return len({video.patient for video in videos})

    source = cite(_SOURCES[index.kind]) if index.kind in _SOURCES else ""
    yield (
        f"The data were {results.shown(index.name)}{source}: {counted(len(own), 'video')} of "
        f"{counted(patients(own), 'patient')}, with {sum(v.frames for v in own):,} frames."
    )
    yield "They are synthetic, and show nothing about patients." * index.synthetic
    if folds := results.study.folds:
        kinds = {"site": " that each leave out a site", "published": ", as published"}
        yield (
            f"Patients were cross-validated in {len(folds)} folds{kinds.get(str(split.folds), '')}"
            ". All training was done again in each fold, with some of its patients held out for "
            "validation."
        )
    else:
        sizes = joined(patients(v for v in own if v.split == each) for each in SPLITS)
        yield f"The training, validation and test splits held {sizes} patients, and shared none."
    for name in dict.fromkeys(
        v.dataset or index.name for v in index.videos if v.split == "external"
    ):
        count = counted(patients(index.tested(name)), "patient")
        yield f"An external test on {count} of {results.shown(name)} was only scored."
    side = FrameStore(own[0].store).info.size
    yield (
        f"Images were scaled to {side} × {side} pixels, and stored as JPEG of quality "
        f"{results.config.frames.quality}."
    )


def network(card: EncoderCard) -> str:
    shape = card.architecture or card.image_architecture
    assert shape
    return (
        f"a {size_name(shape.encoder)} ({shape.encoder.depth} blocks, {shape.encoder.width} wide)"
    )


def about_encoder(name: str, card: EncoderCard) -> str:
    """One that is compared with."""
    what = {
        "untrained": "the network without any training",
        "colour": "statistics of each colour channel",
        "plugin": "our own module",
        "msn": f"a network pre-trained with MSN{cite('assran2022msn')}",
    }.get(card.kind, f"the weights {Path(card.public_name).name}" if card.public_name else "")
    return f"{name} ({what or 'a network that was trained earlier'})"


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
                f"convolutional network{cite('farha2019mstcn')} of {given['stages']} stage(s), "
                f"{given['layers']} layers and {given['channels']} channels, trained{grid()}"
            )
        case "finetune":
            what = f"trained the whole encoder with a linear layer{grid()}"
        case _:
            what = f"was {kind}."
    return f"The {name} probe {what}"


CHOSEN_ON_VALIDATION = (
    "Probes were fitted on the training patients, and their settings chosen on the validation "
    "patients. The test patients were scored once."
)


def about_statistics(results: Results, primary: str, seeds: Sequence[int]) -> Iterator[str]:
    """`primary` says what the primary comparison is."""
    seeded = any(entry.seeded for entry in results.study.entries)
    yield (
        f"Whatever was trained from a random seed was run with {counted(len(seeds), 'seed')}."
        * seeded
    )
    over_seeds = " and the variance between seeds" if seeded and seeds[1:] else ""
    yield (
        f"The 95% intervals use Student's t with a jackknife over test patients{over_seeds}, and "
        "differences are paired by patient. None is given for fewer than "
        f"{results.config.statistics.min_patients} patients."
    )
    if results.study.folds:
        yield (
            "Scores are means over the folds, and the variance was corrected for the overlap of "
            f"their training sets{cite('nadeau2003inference')}."
        )
    yield f"The primary comparison was {primary}." * bool(primary)
    if results.study.earlier_primaries:
        yield "It was changed after results of an earlier one had been computed."
    if count := len(results.study.family):
        yield (
            f"{counted(count, 'secondary comparison')} followed from the design, and Holm's "
            f"method{cite('holm1979procedure')} corrected for their number."
        )
    yield "No other difference was tested." * bool(primary)
    yield f"All of it was run with endostride {version('endostride')}{cite('endostride')}."
