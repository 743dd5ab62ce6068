"""endostride score: a finished study's probes, applied to a new video."""

import logging
from argparse import Namespace
from pathlib import Path

import numpy as np

from endostride.cli.new_scores import doubts_about, lanes_of, new_scores
from endostride.cli.one_video import Embedded, embed_video, flag
from endostride.cli.study import config_of, enter_study
from endostride.config.base import parse_stride
from endostride.config.picture import Picture
from endostride.data.decoding import shown_images
from endostride.data.images import Packer
from endostride.datasets.fingerprints import measure
from endostride.errors import StudyError, listed
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.formats.frames import FrameStore
from endostride.formats.results import write_results
from endostride.models.encoders import open_encoder
from endostride.plan import paths
from endostride.plan.build import build_plan, started_studies
from endostride.plan.choosing import matching
from endostride.plan.inspection import is_current
from endostride.plan.jobs import IndexJob
from endostride.plan.study import Entry, Study
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.applying import Looking, Seen
from endostride.report.review import Review, media_folder, write_review
from endostride.report.style import save_figure, wrapped
from endostride.report.timeline import RESEARCH_ONLY, class_timeline, timeline
from endostride.tasks.samples import load_samples

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    arguments.video, out = arguments.video.resolve(), arguments.out.resolve()
    if out.suffix.lower() not in (".csv", ".html"):
        raise StudyError(
            "--out must end in .html, for a page to watch, or in .csv, for the scores."
        )
    if arguments.video.is_relative_to(media_folder(out)):
        raise StudyError(f"{media_folder(out)} would be written over. Give --out another name.")
    arguments.out, files = out, enter_study(arguments)
    started = [] if arguments.configfile else started_studies()
    study = next((each for each in started if each.rule == "stride"), None)
    study = study or build_plan(config_of(files)).study
    entry = _entry(study, arguments)
    assert entry.features and entry.sampling
    task, index = entry.task, DatasetIndex.read(entry.task.index)
    clips, seen, stride = _watched(study, entry, arguments, files)
    known = load_samples(task, entry.sampling, entry.features)
    scores, threshold = new_scores(study.config, entry, known, clips, seen)
    warnings = list(doubts_about(known, clips, scores, index.synthetic))
    for warning in warnings:
        log.warning("Warning: %s", warning)
    shown, row = study.config.report.shown, entry.cell.row
    seed = "" if entry.seed is None else f"seed {entry.seed}"
    about = ", ".join(filter(None, (shown(row.encoder), row.arm, f"stride {stride}", seed)))
    table = scores.assign(synthetic=index.synthetic, note=RESEARCH_ONLY)
    if out.suffix.lower() == ".csv":
        write_results(out, table)
        title = "\n".join(
            [f"{arguments.video.name}, by {about}", *(wrapped(w, 5.5) for w in warnings)]
        )
        figure = (
            timeline(scores, task.name, threshold, title)
            if task.kind == "binary"
            else class_timeline(scores, task.name, known.classes, title)
        )
        save_figure(figure, out.with_suffix(".pdf"), index.synthetic)
        print(f"{RESEARCH_ONLY}\nWrote {out}, with a PDF and a PNG beside it.")
        return 0
    probe = study.probes[entry.cell.protocol] if seen else "linear"
    review = Review(
        title=arguments.video.name,
        about=f"Scored by {about}, with the {probe} probe that was fitted on {shown(index.name)}.",
        warnings=warnings,
        noun="alarms" if task.kind == "binary" else "predicted stretches",
        lanes=lanes_of(scores, known, shown(task.name), threshold),
        ends=clips.positions[:, -1],
        times=clips.frame_times,
        kept=clips.kept,
        attention=seen and seen.attention,
    )
    count = np.flatnonzero(clips.kept)[-1] + 1
    write_review(out, review, shown_images(arguments.video, arguments.fps, clips.picture, count))
    write_results(media_folder(out) / "scores.csv", table)
    for name in _attentive(study)[:1] if not seen else ():
        print(f"To see where a model looks, add --probe {name}.")
    print(f"{RESEARCH_ONLY}\nOpen {out}, and keep it beside the folder {media_folder(out).name}.")
    return 0


def _attentive(study: Study) -> list[str]:
    return [name for name, each in study.config.probes.items() if each["kind"] == "attentive"]


def _entry(study: Study, arguments: Namespace) -> Entry:
    """The first that has embeddings, and is all that the arguments ask for."""
    entries = [
        entry
        for entry in study.entries
        if entry.features and entry.cell.protocol in study.probes
        if entry.task.level in ("clip", "frame")
    ]
    if not entries:
        raise StudyError("This study has no task on clips or frames whose probes use embeddings.")
    usable = ["linear", *_attentive(study)]
    if arguments.probe not in (None, *usable):
        raise StudyError(f"--probe is {arguments.probe}. Choose from: {listed(usable)}.")
    if arguments.probe == "linear":  # It is fitted here, on the embeddings of any other.
        others = [entry for entry in entries if entry.cell.protocol not in usable[1:]]
        entries = others or [
            e.model_copy(update={"cell": e.cell._replace(protocol="linear")}) for e in entries
        ]
    entry = matching(
        entries,
        **{name: getattr(arguments, name) for name in ("encoder", "task", "arm", "seed")},
        probe=arguments.probe if arguments.probe != "linear" else None,
        stride=arguments.stride and flag(arguments, "stride", 1, parse_stride),
    )[0]
    assert entry.encoder and entry.features
    if not (entry.features.exists() and entry.task.index.exists()):
        raise StudyError(
            f"There is no finished study here with {entry.cell.row.encoder}. Give its folder "
            "with -d, and see endostride status."
        )
    if not is_current(entry.features, entry.encoder):
        raise StudyError(
            f"The embeddings in {entry.features} are not those of the present weights. Run the "
            "study first."
        )
    return entry


def _watched(
    study: Study, entry: Entry, arguments: Namespace, files: list[Path]
) -> tuple[Embedded, Seen | None, int | str]:
    """The video's clips, what an attentive probe makes of them, and their stride."""
    assert entry.encoder and entry.sampling and entry.scores
    sampling, card, config = entry.sampling, read_card(entry.encoder), study.config
    # The config's own word decides whether a plug-in runs, not the encoder's folder.
    named = config_of(files).encoders.get(entry.cell.row.encoder) if card.plugin else None
    encoder = (
        None if card.kind == "colour" else open_encoder(entry.encoder, getattr(named, "kind", None))
    )
    if encoder and entry.cell.protocol in _attentive(study):
        if not entry.scores.exists():
            raise StudyError("The attentive probe is not trained yet. See endostride status.")
        given = {
            key: each for key, each in config.probes[entry.cell.protocol].items() if key != "kind"
        }
        encoder = Looking(encoder, entry.scores.parent / entry.part, AttentiveSettings(**given))
    frames, stride = sampling.frames, sampling.stride
    if sampling.trailing and card.frames:
        frames, stride = card.frames, card.own_stride or 1
    stored = FrameStore(DatasetIndex.read(entry.task.index).videos[0].store)
    packer = Packer(stored.info.size, config.frames.quality)
    hop, picture = flag(arguments, "hop", sampling.hop), _picture(study, entry, arguments)
    clips = embed_video(arguments, encoder, packer, frames, stride, hop, picture)
    if not isinstance(encoder, Looking):
        return clips, None, stride
    seen = encoder.parts(clips.vectors)
    return clips._replace(vectors=seen.vectors), seen, stride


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
