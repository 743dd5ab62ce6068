"""Decides whether a study that leaves split.folds at auto is cross-validated.

An arm is one combination of the settings that the study tries; one with an `objective` is
pre-trained. A baseline is an encoder to compare with. An encoder's card is the JSON file that
describes it, and lists the videos that it was pre-trained on.
"""

from collections.abc import Iterator
from pathlib import Path

from endostride.config.schema import Config
from endostride.config.sources import EncoderOptions, SavedOptions
from endostride.datasets.folds import SavedFolds
from endostride.errors import DamagedFile
from endostride.formats.encoder import CARD, EncoderCard
from endostride.formats.patient_ids import read_keys
from endostride.study.guard import brought_card
from endostride.study.patients import Scored, exposures, has_patient_id
from endostride.study.source import Source, split_file

DEFAULT_FOLDS = 5
FEWEST_PATIENTS = 10
"""The fewest patients that get folds by default. Each fold then tests at least two."""


def gets_default_folds(config: Config, source: Source) -> bool:
    """Tells whether the main study, on the data set `source`, is cross-validated unasked.

    Folds cost little where nothing is pre-trained, and test every patient. Whatever a study began
    with, it keeps.
    """
    videos = [video for video in source.videos if video.split != "external"]
    if any(video.split for video in videos):
        return False
    if _were_chosen(split_file(source.name, DEFAULT_FOLDS)):
        return True
    if split_file(source.name, None).exists():
        return False
    if any(arm.objective for arm in config.arms) or "msn" in config.studies:
        return False
    if len({video.patient for video in videos}) < FEWEST_PATIENTS:
        return False
    # An encoder that was pre-trained on some of these patients could not be scored on all.
    scored = [Scored(source.name, video, has_patient_id(source.dataset, video)) for video in videos]
    different = config.different_people
    return not any(
        exposures(EncoderCard.read(file), scored, read_keys(), different, label not in different)
        for label in config.baselines
        for file in _cards_of(config.encoders[label])
    )


def _were_chosen(file: Path) -> bool:
    """Tells whether `file` holds folds that an earlier run chose by default."""
    try:
        return file.exists() and SavedFolds.read(file).by_default
    except DamagedFile:
        return True  # Reading the folds then reports it, where a fixed split would hide it.


def _cards_of(options: EncoderOptions) -> Iterator[Path]:
    """Yields the cards that come with an encoder that the user supplies."""
    if isinstance(options, SavedOptions):
        yield from options.path.glob(CARD)
        yield from options.path.glob(f"seed*/{CARD}")
    elif file := brought_card(options):
        yield file
