"""Decides whether a study that leaves split.folds at auto is cross-validated.

An arm is one combination of the settings that the study tries; one with an `objective` is
pre-trained. A baseline is an encoder to compare with. An encoder's card is the JSON file that
describes it, and lists the videos that it was pre-trained on.
"""

from collections.abc import Iterator, Sequence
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
MOST_STILLS = 1000
"""With more patients or images than this, one split of still images tests enough of them."""


def gets_default_folds(config: Config, source: Source, others: Sequence[Source]) -> bool:
    """Tells whether the main study, on `source` and on any `others`, is cross-validated unasked.

    Folds cost little where nothing is pre-trained, and test every patient. Whatever a study began
    with, it keeps.
    """
    videos = source.internal
    if any(video.split for video in videos):
        return False
    if _were_chosen(split_file(source.name, DEFAULT_FOLDS)):
        return True
    if split_file(source.name, None).exists():
        return False
    if not all(gets_default_folds(config, other, ()) for other in others):
        return False
    if any(arm.objective for arm in config.arms) or "msn" in config.studies:
        return False
    patients = len({video.patient for video in videos})
    if patients < FEWEST_PATIENTS or (source.dataset.has_stills and patients > MOST_STILLS):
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
