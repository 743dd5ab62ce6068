"""Keeps all that an encoder has learned from apart from all that it is scored on.

A data set's own splits are checked when it is planned and indexed. This covers what comes from
outside it: unlabelled and other data sets, saved and exported encoders, and starts, which are the
encoders that pre-training begins from. Patients and identical files are compared at once. Footage
is compared by a job, for which all training waits.

An encoder's card is the JSON file that describes it, and lists the videos that it has seen. It may
hold their traces: small summaries by which a re-encoded copy is recognised. A corpus is a data set
to pre-train on. A store holds one video's decoded frames, and an index lists a data set's videos.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from endostride.config.schema import Config
from endostride.config.sources import CheckpointOptions, EncoderOptions, ImageModelOptions
from endostride.formats.dataset import Crops
from endostride.formats.encoder import CARD, WEIGHTS, EncoderCard, SeenVideo, training_stores
from endostride.formats.patient_ids import KEYS, read_keys
from endostride.jobs.identity import digest, slug
from endostride.jobs.names import Names
from endostride.jobs.records import (
    DeviceJob,
    FinalJob,
    IndexJob,
    Job,
    OutsideTraining,
    StoredVideo,
    by_store,
)
from endostride.study.data import DataPlan, DataRequest, content_of
from endostride.study.patients import Scored, exposures, has_patient_id, if_different
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.stated_facts import EXPORTED_CARD

_CARD_BESIDE = {WEIGHTS: CARD, "model.safetensors": EXPORTED_CARD}
AnyJob = TypeVar("AnyJob", bound=Job)


def brought_card(options: EncoderOptions) -> Path | None:
    """Returns our card in the folder that these options name, or beside the weights they name."""
    if isinstance(options, CheckpointOptions):
        path = options.path
    elif isinstance(options, ImageModelOptions):
        path = options.weights or Path(options.name)
    else:
        return None
    if path.name in _CARD_BESIDE:
        file = path.with_name(_CARD_BESIDE[path.name])
    else:
        file = path / EXPORTED_CARD
    return file if file.is_file() else None


def seen_video(data: DataPlan, stored: StoredVideo) -> SeenVideo:
    """Returns what an encoder's card says of a video that it is trained on."""
    video = stored.video
    return SeenVideo(
        dataset=data.index.dataset,
        name=video.name,
        patient=video.patient,
        fingerprint=video.fingerprint,
        has_patient_id=has_patient_id(data.dataset, video),
    )


class _Origin(NamedTuple):
    """Something that an encoder has learned from."""

    name: str
    """Its key in the setting `datasets` or `encoders`."""
    corpus: DataPlan | None = None
    card: Path | None = None


@dataclass
class _Comparison:
    """The held-out videos of a data set, and the footage from outside that they must not show."""

    data: DataPlan
    checked: set[tuple[str, Path | None, DataRequest | None]] = field(default_factory=set)
    stores: dict[str, Path] = field(default_factory=dict)
    stills: dict[tuple[str, str], StoredVideo] = field(default_factory=dict)
    cards: dict[frozenset[str], Path] = field(default_factory=dict)
    """The cards to compare with, by the videos that they have seen.

    So the seeds of one encoder are compared only once.
    """

    @cached_property
    def held_out(self) -> list[StoredVideo]:
        """The videos that are scored. Under cross-validation, that is all of them."""
        return [
            stored for stored in self.data.videos if stored.fold or stored.video.split != "train"
        ]


class Guard:
    """Collects what each encoder has learned from, and objects where that is scored too."""

    def __init__(self, config: Config, names: Names) -> None:
        self._config = config
        self._names = names
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.read_card = cache(EncoderCard.read)
        self._origins: dict[str, list[_Origin]] = {}
        self._comparisons: dict[tuple[str, Crops | None, tuple[str, ...]], _Comparison] = {}

    @cached_property
    def _keys(self) -> dict[str, str]:
        """The secrets with which exported encoders have hashed their patients' ids, by name."""
        return read_keys()

    def card_file(self, encoder: PlannedEncoder) -> Path | None:
        """Returns the card that says what a ready-made encoder has seen, if it is one of ours."""
        if not encoder.is_ready_made:
            return None
        options = self._config.encoders[encoder.label]
        return encoder.card if options.kind == "saved" else brought_card(options)

    def note_training(
        self, name: str, corpora: Sequence[DataPlan], start: PlannedEncoder | None
    ) -> None:
        """Records what the study will pre-train the encoder of this name on."""
        origins = [_Origin(corpus.request.name, corpus=corpus) for corpus in corpora]
        self._origins[name] = origins + (self._origins_of(start) if start else [])

    def _origins_of(self, encoder: PlannedEncoder) -> list[_Origin]:
        if file := self.card_file(encoder):
            return [_Origin(encoder.label, card=file)]
        return self._origins.get(encoder.name, [])

    def check(self, encoder: PlannedEncoder, data: DataPlan) -> None:
        """Checks that `encoder` may be scored on `data`."""
        # Labels, folds and frame sizes leave the videos the same, so the first stands for them all.
        key = data.request.name, data.request.crops, data.request.external
        comparison = self._comparisons.setdefault(key, _Comparison(data))
        for origin in self._origins_of(encoder):
            corpus = origin.corpus
            if corpus and corpus.request.name == data.request.name and not corpus.request.all_train:
                continue  # Its own train split.
            # Each fold trains on other videos of a data set.
            known = (origin.name, origin.card, corpus.request if corpus else None)
            if known in comparison.checked:
                continue
            comparison.checked.add(known)
            if corpus:
                self._add_corpus(comparison, origin, corpus)
            elif origin.card:
                self._add_card(comparison, origin, origin.card)

    def _add_corpus(self, comparison: _Comparison, origin: _Origin, corpus: DataPlan) -> None:
        """Compares the held-out videos with another data set that this study trains on."""
        trained = [stored for stored in corpus.videos if stored.video.split == "train"]
        comparison.stores |= {
            f"{stored.video.name} of {origin.name}": stored.store
            for stored in trained
            if stored.row is None
        }
        comparison.stills |= {
            (origin.name, stored.video.name): stored.model_copy(update={"dataset": origin.name})
            for stored in trained
            if stored.row is not None
        }
        card = EncoderCard(kind="", seen=tuple(seen_video(corpus, stored) for stored in trained))
        subject = f"with the data set {origin.name}, an encoder would be"
        remedy = f"Take the patient out of {origin.name}."
        if corpus.request.marked:
            subject = (
                f"with the videos of {origin.name} that are marked pretrain, an encoder would be"
            )
            remedy = "Take those videos out, or put all of the patient's videos in train."
        self.problems += self._patient_leaks(comparison, origin, card, subject, remedy)

    def _add_card(self, comparison: _Comparison, origin: _Origin, file: Path) -> None:
        """Compares the held-out videos with those that a finished encoder's card lists."""
        card = self.read_card(file)
        if not card.seen:
            return
        subject = f"the encoder {file.parent} was"
        remedy = "Move the patient to train, or leave this encoder out."
        self.problems += self._patient_leaks(comparison, origin, card, subject, remedy)
        traced = frozenset(card.traces or training_stores(card, file.parent))
        if traced:
            comparison.cards.setdefault(traced, file)
        present = {stored.video.fingerprint for stored in comparison.data.videos}
        strangers = [video for video in card.seen if video.fingerprint not in present]
        if any(video.fingerprint not in traced for video in strangers):
            self.warnings.append(
                f"The card of {origin.name} has no traces of some of its training videos, so a "
                "re-encoded copy of those is not recognised. To have them, name the encoder in "
                "the study's folder where it was trained, or export it from there again."
            )
        unnamed = any(not video.patient and video.key not in self._keys for video in strangers)
        if unnamed and origin.name not in self._config.different_people:
            self.warnings.append(
                f"{origin.name} was exported without its patients' ids, so another video of one of "
                f"them is not recognised. If it is yours, copy the file *.key into {KEYS} from the "
                f"study that exported it. {if_different(origin.name)}"
            )

    def _patient_leaks(
        self, comparison: _Comparison, origin: _Origin, card: EncoderCard, subject: str, remedy: str
    ) -> Iterator[str]:
        """Yields a problem for each held-out patient whom `card` lists.

        `subject` opens its sentence, and `remedy` follows that.
        """
        data = comparison.data
        different = self._config.different_people
        if data.problems:
            return  # Where the splits leak, so does every encoder. The cause alone is told.
        own = data.request.name
        scored = [
            Scored(
                stored.dataset or own,
                stored.video,
                has_patient_id(data.dataset_of(stored), stored.video),
            )
            for stored in data.videos
        ]
        held_out = {
            (stored.dataset or own, stored.video.patient): stored for stored in comparison.held_out
        }
        compares_ids = origin.name not in different or origin.name == own
        for dataset, patient, seen_as in exposures(
            card, scored, self._keys, different, compares_ids
        ):
            video = held_out.get((dataset, patient))
            if not video:
                continue
            opening = (
                f"Leakage: {subject} pre-trained on patient {video.listed.patient}, who is in "
                f"{video.role}"
            )
            if seen_as is None:
                yield f"{opening}: a video of theirs is the same file. {remedy}"
            else:
                shown = f"'{seen_as}'" if seen_as else "the same"
                yield f"{opening}: their id there is {shown}. {remedy} {if_different(origin.name)}"

    def footage_jobs(self) -> list[IndexJob]:
        """Returns a job for each data set that has footage from outside to be compared with."""
        return [
            self._footage_job(comparison)
            for comparison in self._comparisons.values()
            if comparison.held_out and (comparison.stores or comparison.stills or comparison.cards)
        ]

    def _footage_job(self, comparison: _Comparison) -> IndexJob:
        index = comparison.data.index
        cards = tuple(comparison.cards.values())
        stills = tuple(comparison.stills.values())
        stored = by_store([*comparison.held_out, *stills])
        stores = [*(first.store for first, *_ in stored), *comparison.stores.values()]
        identity = digest(
            "dataset",
            index=index.name,
            stores=list(map(content_of, stores)),
            cards=list(map(self._names.checksum, cards)),
            rows=[image.row for image in stills] or None,
        )
        # The data set's own index keeps its name, on which finished fine-tuning rests.
        return IndexJob(
            **{name: getattr(index, name) for name in ("dataset", "source", "external", "labels")},
            rule=index.rule,
            name=f"{slug(index.dataset)}-held-out-{identity}",
            inputs={"frames": stores, "annotations": [index.output]},
            crops=index.crops,
            videos=tuple(comparison.held_out),
            outside=OutsideTraining(
                index=index.output, stores=comparison.stores, cards=cards, stills=stills
            ),
        )


def waiting_for(footage_jobs: Sequence[IndexJob], job: AnyJob) -> AnyJob:
    """Returns `job` with the comparisons of footage as inputs, if it uses an encoder or a score."""
    uses_them = isinstance(job, DeviceJob | FinalJob) and "index" in job.inputs
    if not (footage_jobs and uses_them):
        return job
    indices = (*job.inputs["index"], *(footage.output for footage in footage_jobs))
    return job.model_copy(update={"inputs": job.inputs | {"index": indices}})
