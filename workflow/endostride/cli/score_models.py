"""For endostride score: finds the model for each video, in a study or in an exported folder.

An entry is the study's record of one result, and a cross-validated study has one for each fold. A
fingerprint identifies a video by its content. A scorer holds a loaded model, and writes the outputs
of one video after another.
"""

import hashlib
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Protocol

from endostride.cli import entries, hiding
from endostride.cli.class_scorer import ClassScorer
from endostride.cli.fitted import preprocessing_of, rebuild
from endostride.cli.one_video import NewVideo, decoded, device_of, spacing_flag
from endostride.cli.study import config_of, enter_study
from endostride.config.yaml_files import read_yaml
from endostride.data.images import Packer
from endostride.datasets.fingerprints import measure, sampled_part
from endostride.errors import StudyError, listed
from endostride.formats.damage import checksum
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.encoder import read_card
from endostride.formats.weights import CHECKSUMS, weights_id
from endostride.probes.classifier import Preprocessing
from endostride.probes.model_folder import load_folder
from endostride.running.listings import index_job
from endostride.running.own_files import paths_named
from endostride.study.record import Entry
from endostride.study.recordings import reading_for
from endostride.tasks.task import Task

_MOST_FOLDS_NAMED = 20
_SYNTHETIC = "The model has seen only synthetic video, so its scores say nothing about a patient."


class Scorer(Protocol):
    """A loaded model."""

    def write(self, video: NewVideo, out: Path) -> dict[str, object]:
        """Writes the page or the table `out`. Returns the video's cells in summary.csv."""


class Scoring(NamedTuple):
    """How one video is to be scored. Finding that out decodes nothing and loads no network."""

    source: Path
    hidden: hiding.Hidden
    packer: Packer
    hop: int | str
    fold: str
    model_id: str
    """It changes whenever the model does."""
    model_name: str
    about_fold: str
    warnings: tuple[str, ...]

    @property
    def identity(self) -> str:
        """Returns a hash of all that the outputs depend on, besides the video's content."""
        facts = (self[1:], self.source.name, version("endostride"))
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def write(self, scorer: Scorer, out: Path, scratch: Path) -> dict[str, object]:
        """Decodes the video into a temporary folder in `scratch`, and has it scored."""
        with decoded(self.source, self.hidden, self.packer, scratch) as store:
            video = NewVideo(
                source=self.source,
                store=store,
                hidden=self.hidden,
                hop=self.hop,
                model_name=self.model_name,
                about_fold=self.about_fold,
                warnings=self.warnings,
            )
            return scorer.write(video, out)


class Models(Protocol):
    """A study, or an exported model."""

    hint: str
    """What else the user might try. It may be empty."""

    def inputs(self) -> list[Path]:
        """Returns the user's files, which no output may replace."""

    def plan(self, video: Path) -> Scoring:
        """Returns how the video is to be scored."""

    def scorer(self, scoring: Scoring) -> Scorer:
        """Loads the model. It serves for every video of the same fold."""


def _fingerprint(video: Path) -> str:
    return measure(video) if video.exists() else ""


def _packer(preprocessing: Preprocessing) -> Packer:
    return Packer(preprocessing.size, preprocessing.jpeg_quality)


class ExportedModel:
    """The model in the folder of --model."""

    hint = ""

    def __init__(self, arguments: Namespace) -> None:
        for name in ("task", "probe", "encoder", "arm", "stride", "seed", "fold"):
            if getattr(arguments, name) is not None:
                raise StudyError(
                    f"--{name} chooses among a study's models. Leave it or --model out."
                )
        self._arguments = arguments
        self._device = device_of(arguments)
        self._classifier, self._card = load_folder(arguments.model)
        self._id = checksum(arguments.model / CHECKSUMS)
        if self._card.level == "box":
            raise StudyError(f"{arguments.model} classifies boxes, and a new video has none.")

    def inputs(self) -> list[Path]:
        """Returns the model's files."""
        return list(self._arguments.model.iterdir())

    def plan(self, video: Path) -> Scoring:
        """Returns how the video is to be scored."""
        card = self._card
        stated = hiding.stated_by_model(video, _fingerprint(video), card.hiding)
        return Scoring(
            source=video,
            hidden=hiding.what_is_hidden(self._arguments, video, stated, card.reading),
            packer=_packer(card.preprocessing),
            hop=spacing_flag(self._arguments, "hop", card.preprocessing.hop),
            fold=card.fold,
            model_id=self._id,
            model_name=card.name,
            about_fold="",
            warnings=(_SYNTHETIC,) if card.data.synthetic else (),
        )

    def scorer(self, scoring: Scoring) -> Scorer:
        """Returns the scorer of the model, which has been loaded."""
        card = self._card
        return ClassScorer(
            self._classifier,
            self._device,
            task=card.task,
            title=card.task,
            fitted_as=f"the {card.probe} probe that was fitted on {card.data.name}",
            synthetic=card.data.synthetic,
        )


def _why_not(task: Task) -> str:
    """Returns why a new video cannot be scored on this task, or ""."""
    if task.level == "box":
        return "its probe classifies boxes, and a new video has none"
    if task.level == "video":
        return "its probe judges whole videos, and has no answer for a single clip"
    if not (task.target_kind.has_classes or task.target_kind.shape):
        return "its probe measures a finding that is known to be in view, and gives no classes"
    return ""


class StudyModels:
    """The models of the study's row that the flags choose: one, or one for each fold."""

    def __init__(self, arguments: Namespace, shows_pixels: bool) -> None:
        """Enters the study's folder. A mistake in its sheets stops whatever `shows_pixels`."""
        self._arguments = arguments
        self._device = device_of(arguments)
        self._files = enter_study(arguments)
        studies = entries.studies_here(arguments, self._files)
        self._study = studies[0]
        chosen = entries.choose_entries(self._study, arguments, _why_not, may_fit=True)
        self._by_fold = {entry.fold: entry for entry in reversed(chosen)}
        self._first = chosen[0]
        if not self._first.task.index.exists() or len(self._by_fold) == 1:
            entries.require_finished(self._study, self._first)
        refusal = "No page is written" if shows_pixels else None
        self._listings = hiding.listings_for(studies, self._files, self._first.task, refusal)
        self._index = cache(DatasetIndex.read)
        self._job = cache(lambda index: index_job(self._study, index))
        self._facts = cache(self._facts_of)

        self.hint = ""
        probes = self._study.config.probes
        attentive = [
            name for name in self._study.probes if probes.get(name, {}).get("kind") == "attentive"
        ]
        has_classes = not self._first.task.target_kind.shape
        if attentive and has_classes and self._first.cell.protocol not in attentive:
            self.hint = f"To see where a model looks, add --probe {attentive[0]}."

    def inputs(self) -> list[Path]:
        """Returns the study's videos, and the files that its settings name."""
        listings = [listing for group in self._listings for listing in group]
        settings: list[object] = [listing.options.model_dump() for listing in listings]
        for file in self._files:
            with suppress(StudyError):
                settings.append(read_yaml(file))
        named_files = [path for path in paths_named(settings) if path.is_file()]
        return [*named_files, *(video.source for listing in listings for video in listing.videos)]

    def _facts_of(self, fold: str) -> tuple[Preprocessing, str]:
        """Returns the preprocessing of a fold's model, and a text that changes with the model."""
        study = self._study
        entry = self._by_fold[fold]
        entries.require_finished(study, entry)
        assert entry.encoder
        preprocessing = preprocessing_of(study, entry)
        files = (entry.task.index, entry.scores)
        facts = (
            entry,
            preprocessing,
            weights_id(entry.encoder),
            [checksum(file) for file in files if file and file.exists()],
            entries.probe_options(study, entry),
            study.config.evaluate.operating_point,
            study.config.report.names,
        )
        return preprocessing, repr(facts)

    def _in_study(self, entry: Entry, fingerprint: str) -> IndexedVideo | None:
        """Returns the video with that fingerprint in the entry's fold. None if it is a new one."""
        videos = self._index(entry.task.index).videos
        return next((one for one in videos if sampled_part(one.fingerprint) == fingerprint), None)

    def plan(self, video: Path) -> Scoring:
        """Returns how the video is to be scored. Of the folds, it takes that which held it out."""
        fingerprint = _fingerprint(video)
        entry = self._first
        if in_study := self._in_study(entry, fingerprint):
            entry = self._by_fold.get(in_study.fold, entry)
        preprocessing, model_id = self._facts(entry.fold)
        in_study = self._in_study(entry, fingerprint)

        reading = reading_for(self._job(entry.task.index), in_study.fingerprint if in_study else "")
        stated = hiding.stated_by_study(video, fingerprint, *self._listings)
        warnings = list(_familiarity(entry, in_study, fingerprint))
        if self._index(entry.task.index).synthetic:
            warnings.append(_SYNTHETIC)
        is_a_clip = preprocessing.frames > 1 and not preprocessing.of_stills
        stride = preprocessing.stride if is_a_clip else None
        # An outline fits only its own frame.
        usual_hop = 1 if entry.task.target_kind.shape else preprocessing.hop
        return Scoring(
            source=video,
            hidden=hiding.what_is_hidden(self._arguments, video, stated, reading),
            packer=_packer(preprocessing),
            hop=spacing_flag(self._arguments, "hop", usual_hop),
            fold=entry.fold,
            model_id=model_id,
            model_name=entries.model_name(self._study, entry, stride),
            about_fold=self._about_the_fold(entry, in_study),
            warnings=tuple(warnings),
        )

    def _about_the_fold(self, entry: Entry, video: IndexedVideo | None) -> str:
        if not entry.fold:
            return ""
        if video and video.fold == entry.fold:
            return f"This video is in the study, and fold {entry.fold} held it out."
        folds = listed(self._study.folds, _MOST_FOLDS_NAMED)
        return f"Each fold has a model of its own. --fold chooses among {folds}."

    def scorer(self, scoring: Scoring) -> Scorer:
        """Loads the model of the video's fold."""
        study = self._study
        entry = self._by_fold[scoring.fold]
        if entry.task.target_kind.shape:
            from endostride.cli.new_outlines import OutlineScorer

            return OutlineScorer(entry, self._device)
        assert entry.encoder
        plugin = None
        if read_card(entry.encoder).plugin:
            # The config's own word decides whether a plug-in runs, not the encoder's folder.
            options = config_of(self._files).encoders.get(entry.cell.encoder)
            plugin = getattr(options, "kind", None)
        fitted = rebuild(study, entry, plugin)
        index = self._index(entry.task.index)
        shown = study.config.report.shown
        probe = study.probes.get(entry.cell.protocol, entry.cell.protocol)
        return ClassScorer(
            fitted.classifier,
            self._device,
            task=entry.task.name,
            title=shown(entry.task.name),
            fitted_as=f"the {probe} probe that was fitted on {shown(index.name)}",
            synthetic=index.synthetic,
            known=fitted.samples if fitted.samples.vectors.size else None,
        )


def _familiarity(entry: Entry, video: IndexedVideo | None, fingerprint: str) -> Iterator[str]:
    """Yields a warning if the model has learned from the video that it is to score."""
    assert entry.encoder
    remedy = f" Fold {video.fold} held it out." if video and video.fold else ""
    seen = read_card(entry.encoder).seen
    if video and video.split == "train":
        use = "The model was trained on this video"
    elif video and video.split == "val":
        use = "The model's settings and threshold were chosen with this video"
    elif any(sampled_part(other.fingerprint) == fingerprint for other in seen):
        use = "The encoder was pre-trained on this video"
    else:
        return
    yield f"{use}, so it may do better here than on a new patient.{remedy}"
