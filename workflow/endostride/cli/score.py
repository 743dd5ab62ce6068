"""endostride score: a finished study's probes, applied to a new video."""

import logging
from argparse import Namespace
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from endostride.cli.one_video import Embedded, embed_video, flag
from endostride.cli.study import config_of, enter_study
from endostride.config.base import parse_stride
from endostride.config.parts import probe_named
from endostride.config.picture import Picture
from endostride.config.schema import Config
from endostride.data.images import Packer
from endostride.datasets.fingerprints import measure
from endostride.errors import StudyError, suggest
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.formats.frames import FrameStore
from endostride.formats.results import write_results
from endostride.metrics.alarms import best_f1_threshold
from endostride.models.encoders import open_encoder
from endostride.plan import paths
from endostride.plan.build import build_plan, started_studies
from endostride.plan.inspection import is_current
from endostride.plan.jobs import IndexJob
from endostride.plan.study import Entry, Study
from endostride.probes import CannotFit
from endostride.report.style import save_figure
from endostride.report.timeline import RESEARCH_ONLY, class_timeline, timeline
from endostride.tasks.samples import Samples, load_samples

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    arguments.video, arguments.out = arguments.video.resolve(), arguments.out.resolve()
    if arguments.out.suffix.lower() != ".csv":
        raise StudyError("--out must end in .csv; the plot goes beside it.")
    files = enter_study(arguments)
    started = [] if arguments.configfile else started_studies()
    study = next((each for each in started if each.rule == "stride"), None)
    study = study or build_plan(config_of(files)).study
    entry, config = _entry(study, arguments), study.config
    assert entry.encoder and entry.features and entry.sampling
    task, sampling, card = entry.task, entry.sampling, read_card(entry.encoder)
    if not is_current(entry.features, entry.encoder):
        raise StudyError(
            f"The embeddings in {entry.features} are not those of the present weights. Run the "
            "study first."
        )
    # The config's own word decides whether a plug-in runs, not the encoder's folder.
    named = config_of(files).encoders.get(entry.cell.row.encoder) if card.plugin else None
    encoder = (
        None if card.kind == "colour" else open_encoder(entry.encoder, getattr(named, "kind", None))
    )
    index, frames, stride = DatasetIndex.read(task.index), sampling.frames, sampling.stride
    if sampling.trailing and card.frames:
        frames, stride = card.frames, card.own_stride or 1
    packer = Packer(FrameStore(index.videos[0].store).info.size, config.frames.quality)
    hop, picture = flag(arguments, "hop", sampling.hop), _picture(study, entry, arguments)
    clips = embed_video(arguments, encoder, packer, frames, stride, hop, picture)
    samples = _with_video(load_samples(task, sampling, entry.features), clips)
    scores, threshold = _scores(config, samples, clips)
    write_results(arguments.out, scores.assign(synthetic=index.synthetic, note=RESEARCH_ONLY))
    seed = "" if entry.seed is None else f"seed {entry.seed}"
    about = (entry.cell.row.encoder, entry.cell.row.arm, f"stride {stride}", seed)
    title = f"{arguments.video.name}, by {', '.join(filter(None, about))}"
    figure = (
        timeline(scores, task.name, threshold, title)
        if task.kind == "binary"
        else class_timeline(scores, task.name, samples.classes, title)
    )
    save_figure(figure, arguments.out.with_suffix(".pdf"), index.synthetic)
    print(f"{RESEARCH_ONLY}\nWrote {arguments.out}, with a PDF and a PNG beside it.")
    return 0


def _entry(study: Study, arguments: Namespace) -> Entry:
    """The first that has embeddings, and is all that the arguments ask for."""
    entries = [
        entry
        for entry in study.entries
        if entry.features and entry.cell.protocol in study.probes
        if entry.task.level in ("clip", "frame")
    ]
    stride = arguments.stride and str(flag(arguments, "stride", 1, parse_stride))

    def stride_of(entry: Entry) -> str:
        return entry.cell.row.stride or entry.cell.at

    wanted = [
        ("encoder", arguments.encoder, lambda entry: entry.cell.row.encoder),
        ("task", arguments.task, lambda entry: entry.cell.task),
        ("arm", arguments.arm, lambda entry: entry.cell.row.arm),
        ("stride", stride, stride_of),
        ("seed", arguments.seed, lambda entry: str(entry.seed)),
    ]
    if not entries:
        raise StudyError("This study has no task on clips or frames whose probes use embeddings.")
    for name, given, of in wanted:
        known = list(dict.fromkeys(map(of, entries)))
        if given is not None and not (entries := [e for e in entries if of(e) == str(given)]):
            choices = [each for each in known if each not in ("", "None")]
            fix = suggest(str(given), choices) if choices else f"Leave out --{name}."
            raise StudyError(f"There is no finished study here with {name} {given}. {fix}")
    assert entries[0].features
    if not (entries[0].features.exists() and entries[0].task.index.exists()):
        raise StudyError(
            f"There is no finished study here with {entries[0].cell.row.encoder}. Give its folder "
            "with -d, and see endostride status."
        )
    return entries[0]


def _picture(study: Study, entry: Entry, arguments: Namespace) -> Picture:
    """What the study did to this video; or else to all of its videos, or to the data set."""
    try:
        job = IndexJob.read(paths.job_file("index_dataset", entry.task.index.stem))
    except StudyError:  # Lost, or of the first release.
        job = build_plan(study.config).data[0].index
    pictures = {each.video.fingerprint: each.video.picture or Picture() for each in job.videos}
    if arguments.video.exists() and (own := pictures.get(measure(arguments.video))):
        return own
    used = {Picture(crop=each.crop, mask=each.mask) for each in pictures.values()}
    if len(used) == 1:
        return used.pop()
    if arguments.crop is None and arguments.mask is None:
        log.warning(
            "Warning: the study's videos have crops or masks of their own, so only the data set's "
            "are applied. Give this video's with --crop and --mask."
        )
    return Picture(crop=getattr(job.source, "crop", None), mask=getattr(job.source, "mask", ()))


def _with_video(samples: Samples, new: Embedded) -> Samples:
    """As one more split, which has no labels. The test split is left out."""
    known = samples.of("train", "val")
    added = pd.DataFrame({"split": "new", "start": new.positions[:, 0]})
    unknown = np.full((len(added), *known.target.shape[1:]), np.nan)
    return replace(
        known,
        table=pd.concat([known.table, added], ignore_index=True),
        target=np.concatenate([known.target, unknown]),
        vectors=np.concatenate([known.vectors, new.vectors]),
    )


def _scores(config: Config, samples: Samples, new: Embedded) -> tuple[pd.DataFrame, float]:
    """By the linear probe; for a yes/no task also the two distances, and the alarm's threshold."""
    task, held_out, linear = samples.task, samples.held_out, probe_named("linear")
    settings = config.probes.get("linear") or config.evaluate.probe.model_dump()
    is_new = held_out.in_split("new")
    columns = {"start": new.positions[:, 0], "time": new.times[:, 0], "end_time": new.times[:, -1]}
    try:
        given = linear.Settings(**{key: each for key, each in settings.items() if key != "kind"})
        scores = linear.fit(samples, given).scores
        distances = {
            name: probe_named(name).fit(samples).scores[is_new, 1]
            for name in (("euclidean", "mahalanobis") if task.kind == "binary" else ())
        }
    except CannotFit as reason:
        raise StudyError(f"This study cannot score {task.name}: {reason}.") from None
    if task.kind != "binary":
        scores = expit(scores[is_new]) if task.kind == "multilabel" else scores[is_new]
        columns |= {f"score_{name}": scores[:, i] for i, name in enumerate(samples.classes)}
        if task.kind != "multilabel":
            columns["predicted"] = np.array(samples.classes)[scores.argmax(axis=1)]
        return pd.DataFrame(columns), np.nan
    val, logits = held_out.predictions(scores), scores[is_new, 1]
    threshold = best_f1_threshold(val.target, val.scores[:, 1])
    alarm = np.nan if np.isnan(threshold) else (logits >= threshold).astype(int)
    table = pd.DataFrame(
        columns | {f"{task.name}_score": expit(logits), "alarm": alarm} | distances
    )
    return table, float(expit(threshold))
