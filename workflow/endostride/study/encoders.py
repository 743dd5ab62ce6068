"""Plans the jobs that make a study's encoders: pre-training, and the untrained networks.

An encoder's card is the JSON file that describes it, and lists the videos that it has seen. Its
start is the encoder that pre-training begins from, and its corpus is the videos that it trains on.
A store is the file of one video's decoded frames. A fold is one split of a cross-validation. The
guard checks that no encoder is scored on what it has seen.
"""

from dataclasses import replace
from typing import Any

from endostride.config.parts import objective_named
from endostride.config.sources import UntrainedOptions
from endostride.errors import StudyError
from endostride.formats.encoder import EncoderCard
from endostride.formats.unusable import DETECTOR_VERSION
from endostride.jobs.identity import digest, slug
from endostride.jobs.records import PretrainJob
from endostride.study.builder import PlanBuilder
from endostride.study.corpus import PlannedCorpus, plan_corpus
from endostride.study.data import DataPlan
from endostride.study.design import (
    Clips,
    EncoderSource,
    Images,
    Pretraining,
    ReadyMade,
    Untrained,
)
from endostride.study.guard import seen_video
from endostride.study.planned_encoder import PlannedEncoder, device_settings
from endostride.study.plugins import objective_files, objective_identity
from endostride.study.ready_made import prepared, ready_made, size_of
from endostride.study.starts import plan_start
from endostride.study.tasks import TaskPlans


def plan_encoder(
    builder: PlanBuilder, source: EncoderSource, seed: int, tasks: TaskPlans, size: int, fold: str
) -> PlannedEncoder:
    """Plans one encoder. An encoder that has no seed of its own ignores `seed`.

    One that is pre-trained sees the training patients of `fold`, on frames of `size` pixels.
    """
    if isinstance(source, ReadyMade):
        return ready_made(builder, source.label, seed)
    if isinstance(source, Untrained):
        return _untrained(builder, source, seed)
    corpus = plan_corpus(builder, source.corpus, tasks, size, fold)
    if source.only_seed is None:
        return _pretrained(builder, source, corpus, seed)
    encoder = _pretrained(builder, source, corpus, source.only_seed)
    return replace(encoder, seed=None, has_one_seed=True)


def enlist(builder: PlanBuilder, encoder: PlannedEncoder, data: DataPlan) -> None:
    """Adds the jobs that make `encoder`, and checks that it may be scored on `data`."""
    builder.jobs += encoder.jobs
    builder.guard.check(encoder, data)
    if encoder.size and encoder.size > data.size:
        remedy = f"set frames.size: {encoder.size}"
        if encoder.label in builder.without_sources:
            remedy = "put the videos back, so that larger frames can be extracted"
        caveat = (
            f"{encoder.label} takes {encoder.size} pixels, but the frames are stored at "
            f"{data.size} and enlarged, which may lower its scores. To avoid that, {remedy}."
        )
        builder.caveats[caveat] = encoder.label


def _untrained(builder: PlanBuilder, source: Untrained, seed: int) -> PlannedEncoder:
    """Plans a network with the random weights of that seed."""
    card = source.card
    name = f"{slug(source.label)}-{digest('baseline', card=card)}/seed{seed}"
    seeded_card = card.model_copy(update={"seed": seed})
    # A checkpoint's curve begins with this network even if `baselines` does not name it.
    entry = {source.label: UntrainedOptions(kind="untrained")}
    config = builder.config.model_copy(update={"encoders": entry})
    encoder = prepared(config, source.label, name, seeded_card, source.is_light)
    size = card.architecture.size if card.architecture else card.image_size
    return replace(encoder, seed=seed, size=size)


def _pretrained(
    builder: PlanBuilder, source: Pretraining, corpus: PlannedCorpus, seed: int
) -> PlannedEncoder:
    """Plans one run of pre-training. Its name does not tell whether it is part of a sweep."""
    start = plan_start(builder, source)
    if start and isinstance(source.takes, Images) and source.takes.has_size_of_start:
        size_of_start = size_of(builder, start.label) or source.takes.size
        source = replace(source, takes=replace(source.takes, size=size_of_start))
    stores = tuple(video.store for _, video in corpus.videos)
    stills = corpus.rows_of_stills
    identity = _identity(builder, source, corpus.contents, start)

    takes = source.takes
    if isinstance(takes, Clips):
        if stills:
            raise StudyError(
                f"pretrain.objective: {source.objective} trains on clips, and the data have still "
                "images. Write pretrain: {objective: msn}, or pretrain: false."
            )
        name = f"{slug(source.objective)}-stride{takes.stride}-{identity}"
        size = takes.architecture.size
        shape: dict[str, Any] = {"architecture": takes.architecture, "stride": takes.stride}
    else:
        name = f"{slug(source.objective)}-{identity}"
        size = takes.size
        # Only its weights tell the size of some starts, so the job looks it up.
        shape = {"image_size": None if start and takes.has_size_of_start else size}

    seen = [seen_video(data, video) for data, video in (*corpus.videos, *corpus.stills)]
    start_card = builder.guard.card_file(start) if start else None
    if start_card:
        seen += builder.guard.read_card(start_card).seen
    readings = [stored.video.reading for _, stored in (*corpus.videos, *corpus.stills)]
    depths = [used.bit_depth for used in readings if used and isinstance(used.bit_depth, int)]
    card = EncoderCard(
        kind=source.objective,
        seed=seed,
        bit_depth=max(depths, default=None),
        dataset=", ".join(dict.fromkeys(data.index.dataset for data in corpus.parts)),
        synthetic=any(data.dataset.synthetic for data in corpus.parts),
        seen=tuple(seen),
        start=start.label if start else None,
        **shape,
    )
    light = start.light if start else source.settings["model"] == "tiny"
    job = PretrainJob(
        rule="pretrain",
        name=f"{name}/seed{seed}",
        inputs={
            "frames": [*stores, *stills],
            "start": [start.card] if start else [],
            "index": [data.index.output for data in corpus.parts],  # No GPU time on data that leak.
        },
        brought=start.user_fields["brought"] if start else None,
        code=objective_files(builder, source.objective, source.settings),
        card=card,
        stores=stores,
        stills=stills,
        skip=source.corpus.skip,
        settings=dict(source.settings),
        every=1 if isinstance(takes, Clips) else takes.every,
        start=start.folder if start else None,
        start_card=start_card,
        plugin=start.plugin if start else None,
        **device_settings(builder.config, light),
    )
    builder.guard.note_training(job.name, corpus.parts, start)
    jobs = (*start.jobs, job) if start else (job,)
    return PlannedEncoder(source.label, job.name, job.output.parent, jobs, card, light, seed, size)


def _identity(
    builder: PlanBuilder, source: Pretraining, videos: list[str], start: PlannedEncoder | None
) -> str:
    """Returns the hash in an encoder's name. A start enters by its content, and not its label."""
    objective = objective_named(source.objective)
    start_content = start.name.rpartition("-")[2] if start else None
    settings = objective.Settings(**{**source.settings, "start": start_content})
    takes = source.takes
    if isinstance(takes, Clips):
        facts: dict[str, Any] = {"stride": takes.stride, "clip": takes.shape}
    else:
        facts = {"every": takes.every, "size": takes.size}
        if start:  # It brings its own architecture.
            settings = settings.model_copy(update={"model": None})
    by_code = digest(
        source.objective,
        objective.version,
        videos=videos,
        skip=source.corpus.skip or None,
        detector=DETECTOR_VERSION if source.corpus.skip else None,
        settings=settings,
        code=list(builder.code(source.objective).values()) or None,
        **facts,
    )
    return objective_identity(builder, source.objective, source.settings, by_code)
