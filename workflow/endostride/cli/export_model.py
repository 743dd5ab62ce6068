"""endostride export --task: writes a study's encoder with its probe, calibration and threshold.

The folder is written aside, loaded again and compared with the study's predictions. Only then is it
moved to --out. An entry is the study's record of one result.
"""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from endostride.cli.entries import choose_entries, require_finished, studies_here
from endostride.cli.fitted import Fitted, agree, rebuild, stored_scores
from endostride.cli.hiding import carried_hiding, listings_for
from endostride.cli.model_facts import describe
from endostride.cli.model_readme import readme_of
from endostride.cli.one_video import device_of
from endostride.cli.study import enter_study
from endostride.datasets.fingerprints import evenly_spaced
from endostride.errors import StudyError
from endostride.formats.atomic import write_text
from endostride.formats.encoder import EncoderCard, read_card
from endostride.formats.weights import CHECKSUMS
from endostride.jobs import paths
from endostride.probes.classifier import Classifier
from endostride.probes.frames import clips_of
from endostride.probes.model_folder import MODEL_CARD, README, load_folder, seal, write_weights
from endostride.running.outdated import is_of_the_last_run
from endostride.study.record import StudyRecord
from endostride.tasks.task import Task
from endostride.training.devices import autocast, precision_on

_CLIPS_COMPARED = 64
_CLIPS_AT_ONCE = 8
_OTHER_DEVICE = 0.05
"""What another device's rounding may change: a share of an embedding's length, or of the scores'
standard deviation."""


def run(arguments: Namespace) -> int:
    """Exports the model that the flags choose. Returns the exit status."""
    out = arguments.out.resolve()
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise StudyError(f"{arguments.out} is not empty. Name a new folder.")
    files = enter_study(arguments)
    studies = studies_here(arguments, files)
    study = studies[0]
    entry = choose_entries(study, arguments, _why_not, may_fit=False)[0]
    require_finished(study, entry)
    assert entry.encoder
    encoder_card = read_card(entry.encoder)
    if encoder_card.plugin:
        raise StudyError(
            f"endostride export refuses {entry.cell.encoder}: it is a plug-in, and an exported "
            "model runs no code of its own. Choose another with --encoder."
        )
    _require_tables(study)
    listings = listings_for(studies, files, entry.task, "No model is exported")

    fitted = rebuild(study, entry)
    if not fitted.stored:
        raise StudyError(
            "The linear probe, fitted again, does not give the study's stored predictions. Run the "
            "study, and export it with the same versions of the libraries."
        )
    card = describe(study, entry, fitted, carried_hiding(*listings))
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        folder = Path(scratch, "model")
        folder.mkdir()
        write_weights(folder, fitted.classifier, encoder_card, entry.encoder)
        card.write(folder / MODEL_CARD)
        write_text(folder / README, readme_of(card))
        seal(folder)
        loaded, _ = load_folder(folder)
        compared = _verify(loaded, fitted, encoder_card, device_of(arguments))
        out.mkdir(exist_ok=True)
        # The checksums last, since a folder without them is never loaded.
        for path in sorted(folder.iterdir(), key=lambda path: path.name == CHECKSUMS):
            path.rename(out / path.name)

    print(f"Exported {card.name}, with its {entry.cell.protocol} probe for {card.task}.")
    if entry.fold:
        print(f"It is the model of one of {card.folds} folds. --fold chooses another.")
    print(
        f"Loaded again, it repeats the study's results on the {compared} samples that were tried."
    )
    print(f"endostride.load_model loads {out}; its README.md shows how.")
    return 0


def _why_not(task: Task) -> str:
    """Returns why no model of this task can be exported, or ""."""
    if task.target_kind.shape:
        return "its probe draws maps, and an exported model gives probabilities of classes"
    if not task.target_kind.has_classes:
        return "its probe gives a number, and an exported model gives probabilities of classes"
    if task.level == "video":
        return "its probe judges whole videos, and has no answer for a single clip"
    return ""


def _require_tables(study: StudyRecord) -> None:
    """Raises a StudyError unless the scores that the card is to quote are up to date."""
    table = paths.FOLDER[study.rule] / "intervals.csv"
    if not (table.exists() and is_of_the_last_run(study)):
        raise StudyError(
            f"The model's card quotes {table}, which is missing or out of date. Finish the study "
            "with endostride run."
        )


def _verify(loaded: Classifier, fitted: Fitted, card: EncoderCard, device: torch.device) -> int:
    """Runs the loaded model on stored frames, and raises unless it gives what the study stored.

    A linear probe has been compared on all stored embeddings, so it remains to see that the encoder
    gives those. Returns the number of samples that were compared.
    """
    assert fitted.stored
    rows, expected = stored_scores(fitted.samples, fitted.stored)
    tried = evenly_spaced(range(len(rows)), _CLIPS_COMPARED)
    samples = fitted.samples.where(np.isin(np.arange(len(fitted.samples)), rows[tried]))
    loaded.to(device)
    outputs = []
    for store, positions in clips_of(samples, card):
        if loaded.preprocessing.of_stills:
            positions = positions[:, :1]
        for first in range(0, len(positions), _CLIPS_AT_ONCE):
            frames = np.stack([store.decode(clip) for clip in positions[first:][:_CLIPS_AT_ONCE]])
            clips = torch.from_numpy(frames).permute(0, 1, 4, 2, 3).to(device)
            with autocast(device, precision_on(device, "auto")):
                outputs.append(loaded.outputs(clips))
    if not outputs:
        raise StudyError("The study has stored no prediction that the model could be checked by.")

    if loaded.head and samples.vectors.size:
        vectors = np.concatenate([output.vectors for output in outputs])
        errors = np.linalg.norm(vectors - samples.vectors, axis=1)
        is_close = bool((errors <= _OTHER_DEVICE * np.linalg.norm(samples.vectors, axis=1)).all())
        scores = loaded.scores(loaded.read_out(samples.vectors))
    else:
        is_close = True
        scores = np.concatenate([loaded.scores(output) for output in outputs])
    if not (is_close and agree(scores, expected[tried], expected.std(), _OTHER_DEVICE)):
        raise StudyError(
            "No model is exported, since these weights do not give the study's stored predictions. "
            "Run the study. If it ran on a GPU, export it on one."
        )
    return len(samples)
