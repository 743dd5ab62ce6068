"""Puts the card of an exported model into words, as its README.md."""

import re

from endostride.config.parts import kind_named
from endostride.metrics.thresholds import aim_of
from endostride.probes.model_card import ModelCard

_PROBES = {
    "linear": "a frozen encoder with a logistic regression on its standardised features",
    "attentive": "a frozen encoder with an attentive probe on its tokens",
    "finetune": "an encoder that was fine-tuned with a linear layer",
}


def readme_of(card: ModelCard) -> str:
    """Returns the text of README.md, in Markdown."""
    sections = [
        f"# A classifier for {_text(card.task)}",
        f"**{card.notice}** The licences of its data and of its starting weights may bind it.",
        f"This is {_PROBES[card.probe]}: {_text(card.name)}. Exported by {card.software}.",
        "## Use",
        _usage(card),
        "## Output",
        *_output(card),
        "## Input",
        "\n".join(f"- {line}" for line in _input(card)),
        "## Data",
        *_data(card),
        "## Scores",
        *_scores(card),
    ]
    return "\n\n".join(sections) + "\n"


def _text(text: str) -> str:
    """Returns a user's text in a form that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|#&])", r"\\\1", " ".join(text.split()))


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _usage(card: ModelCard) -> str:
    """Returns a block of example code."""
    kind = kind_named(card.kind)
    answer = "answers = probabilities.argmax(dim=1)  # positions in model.classes"
    if kind.is_yes_or_no:
        answer = "answers = probabilities[:, 1] >= model.threshold"
    elif kind.has_several_labels:
        answer = "answers = probabilities.cpu() >= model.threshold"
    frames = 1 if card.preprocessing.of_stills else card.preprocessing.frames
    code = (
        "```python\nimport endostride\n\nmodel = endostride.load_model(folder)\n"
        f"probabilities = model(clips)  # clips: uint8 RGB [B, {frames}, 3, H, W]\n{answer}\n```"
    )
    if card.level == "box":
        return code
    return f"{code}\n\n`endostride score VIDEO... --model FOLDER --out DIR` takes video files."


def _output(card: ModelCard) -> list[str]:
    """Returns the paragraphs on the classes, the calibration and the thresholds."""
    calibration = card.calibration
    paragraphs = [f"The columns are: {', '.join(map(_text, calibration.classes))}."]
    if kind_named(card.kind).is_yes_or_no:
        paragraphs[0] += " The second is for yes."
    if any(calibration.is_fitted):
        method = "Platt's method" if calibration.method == "platt" else "a temperature"
        paragraphs.append(
            f"The probabilities are calibrated by {method}, without the test data. They may not "
            "hold where the classes are more or less common than in this study."
        )
    if not all(calibration.is_fitted):
        which = "where the table says so" if any(calibration.is_fitted) else "here"
        paragraphs.append(
            f"**The outputs are not calibrated {which}**, since too few patients had each class."
        )
    if not card.probability_thresholds:
        return paragraphs
    aim = aim_of(card.operating_point)
    rule = f"a {aim[0]} of {aim[1]:g}" if aim else "the best F1"
    labels = calibration.classes[-len(card.probability_thresholds) :]
    rows = [
        [_text(label), f"{threshold:.4g}", f"for {rule}" if is_fitted else "no, nor calibrated"]
        for label, threshold, is_fitted in zip(
            labels, card.probability_thresholds, calibration.is_fitted, strict=True
        )
    ]
    return [*paragraphs, _table(["Column", "Threshold", "Chosen without the test data"], rows)]


def _input(card: ModelCard) -> list[str]:
    """Returns a line for each step of the preprocessing."""
    steps = card.preprocessing
    lines = []
    if card.level == "box":
        lines.append(
            f"A box, cut out with a margin of {card.box_margin:g} of its size on each side."
        )
    elif steps.of_stills or steps.frames == 1:
        repeated = f", which the model repeats {steps.frames} times" if steps.frames > 1 else ""
        lines.append(f"One image{repeated}.")
    else:
        about = " The answer is about the last." if steps.trailing else ""
        lines.append(f"A clip of {steps.frames} frames at stride {steps.stride}.{about}")
    for picture in card.hiding.shared:
        if picture.crop:
            crop = "its black border" if picture.crop == "auto" else f"all outside {picture.crop}"
            lines.append(f"The study cut off {crop}. Do the same before you call the model.")
        if picture.mask:
            masks = ", ".join(map(str, picture.mask))
            lines.append(f"The study blacked out {masks}. Do the same before you call the model.")
    if card.hiding.videos_differ:
        lines.append("Some of the study's videos had crops or masks of their own.")
    shape = card.encoder.architecture
    own_size = shape.size if shape else card.encoder.image_size
    then = f", and then to {own_size} x {own_size}" if own_size not in (None, steps.size) else ""
    depth = card.reading.bit_depth
    deep = f" Deeper images were read as {depth} bits." if isinstance(depth, int) else ""
    return [
        *lines,
        f"The model squashes the whole picture to {steps.size} x {steps.size} pixels{then}.",
        f"The study stored its frames as JPEG of quality {steps.jpeg_quality} at {steps.size} "
        "pixels. Frames that skip this step get somewhat different probabilities.",
        f"RGB with 8 bits for each channel.{deep}",
    ]


def _data(card: ModelCard) -> list[str]:
    """Returns the paragraphs on the data."""
    data = card.data
    sentences = [f"The probe was fitted on {_text(data.name)}.", _text(data.credit)]
    if data.synthetic:
        sentences.append("**These data are synthetic, so the model says nothing about a patient.**")
    if data.pretrained_on:
        sentences.append(f"The encoder was pre-trained on {_text(data.pretrained_on)}.")
    if data.unit != "patient":
        sentences.append("Not all patients are known, so one may be in both training and test.")
    if card.fold:
        sentences.append(f"These are the splits of fold {_text(card.fold)}.")
    rows = [[size.split, str(size.patients), str(size.samples)] for size in data.splits]
    header = ["Split", f"{data.unit.capitalize()}s", "Labelled samples"]
    return [" ".join(filter(None, sentences)), _table(header, rows)]


def _scores(card: ModelCard) -> list[str]:
    """Returns the paragraphs on the scores."""

    def number(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.3f}"

    sentences = []
    if card.fold:
        sentences.append(
            f"This is the model of fold {_text(card.fold)}. The study's scores are of all "
            f"{card.folds} folds, each of which has a model of its own."
        )
    if card.seeds > 1:
        sentences.append(
            f"The study's scores are the mean of {card.seeds} seeds. This model has seed "
            f"{card.seed}."
        )
    rows = []
    for score in card.scores:
        interval = "none"
        if score.low is not None and score.high is not None:
            interval = f"{score.low:.3f} to {score.high:.3f}"
        names = [_text(score.external) or "test", _text(score.title)]
        rows.append([*names, number(score.value), interval, number(score.of_this_model)])
    if any(score.low is None for score in card.scores):
        sentences.append("A score has no interval where it is undefined, or the data are too few.")
    header = ["Data", "Metric", "Study", "95 % interval", "This model alone"]
    return [*filter(None, [" ".join(sentences)]), _table(header, rows)]
