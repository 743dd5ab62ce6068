"""endostride score: a finished study's probes, applied to a new video."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from endostride.cli import destinations
from endostride.cli.hiding import Hidden, what_is_hidden
from endostride.cli.new_scores import doubts_about, lanes_of, new_scores
from endostride.cli.one_video import Embedded, embed_video, flag
from endostride.cli.study import config_of, enter_study
from endostride.config.base import parse_stride
from endostride.config.load import read_yaml
from endostride.data.decoding import shown_images
from endostride.data.images import Packer
from endostride.datasets.fingerprints import measure, sampled_part
from endostride.errors import StudyError, listed, raise_all
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.encoder import read_card
from endostride.formats.frames import FrameStore
from endostride.formats.results import write_results
from endostride.models.encoders import open_encoder
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.applying import Looking, Seen
from endostride.report.review import Review, media_folder, movie_of, write_review
from endostride.report.style import save_figure, wrapped
from endostride.report.timeline import RESEARCH_ONLY, class_timeline, timeline
from endostride.running.inspection import is_current
from endostride.running.listings import Listing, index_job, present_listings, stored_listings
from endostride.running.own_files import paths_named
from endostride.running.plans import build_plan, started_studies
from endostride.study.choosing import matching
from endostride.study.record import Entry, StudyRecord
from endostride.study.recordings import reading_for
from endostride.tasks.external_classes import without_external_classes
from endostride.tasks.samples import load_samples

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    arguments.video, out = arguments.video.resolve(), arguments.out.resolve()
    if out.suffix.lower() not in (".csv", ".html"):
        raise StudyError(
            "--out must end in .html, for a page to watch, or in .csv, for the scores."
        )
    arguments.out, files = out, enter_study(arguments)
    started = started_studies()
    study = next((each for each in started if each.rule == "stride"), None)
    if arguments.configfile or not study:
        study = build_plan(config_of(files)).study
    fingerprint = measure(arguments.video) if arguments.video.exists() else ""
    entry = _entry(study, arguments, fingerprint)
    assert entry.features and entry.sampling
    task, index = entry.task, DatasetIndex.read(entry.task.index)
    studies = [study, *(each for each in started if each is not study)]
    stored = [listing for each in studies for listing in stored_listings(each)]
    present = _present(study, files, shows_pixels=out.suffix.lower() == ".html")
    _require_free(arguments, files, [*stored, *present])
    known_as = _in_study(index, fingerprint)
    reading = reading_for(index_job(study, task.index), known_as.fingerprint if known_as else "")
    hidden = what_is_hidden(arguments, stored, present, reading)
    clips, seen, stride = _watched(study, entry, arguments, files, hidden)
    known = load_samples(task, entry.sampling, entry.features)
    if seen and seen.logits.shape[1] < len(known.classes):
        known = without_external_classes(known)  # The attentive probe has no output for them.
    scores, thresholds = new_scores(study.config, entry, known, clips, seen)
    warnings = list(_familiarity(entry, index, fingerprint))
    warnings += doubts_about(known, clips, scores, index.synthetic)
    for warning in warnings:
        log.warning("Warning: %s", warning)
    shown = study.config.report.shown
    about = _model_name(study, entry, stride)
    print(f"Scored by {about}.")
    if entry.fold:
        print(_about_the_fold(study, entry, _in_study(index, fingerprint)))
    table = scores.assign(synthetic=index.synthetic, note=RESEARCH_ONLY)
    if out.suffix.lower() == ".csv":
        write_results(out, table)
        title = "\n".join(
            [f"{arguments.video.name}, by {about}", *(wrapped(w, 5.5) for w in warnings)]
        )
        figure = (
            timeline(scores, task.name, thresholds, title)
            if known.kind.is_yes_or_no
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
        noun="alarms" if known.kind.is_yes_or_no else "predicted stretches",
        lanes=lanes_of(scores, known, shown(task.name), thresholds),
        ends=clips.positions[:, -1],
        times=clips.frame_times,
        kept=clips.kept,
        attention=seen and seen.attention,
    )
    count = np.flatnonzero(clips.kept)[-1] + 1
    # The table first, since it marks the folder as ours even if this is interrupted.
    write_results(media_folder(out) / "scores.csv", table)
    images = shown_images(arguments.video, hidden.fps, hidden.picture, count, hidden.reading)
    write_review(out, review, images)
    for name in _attentive(study)[:1] if not seen else ():
        print(f"To see where a model looks, add --probe {name}.")
    print(f"{RESEARCH_ONLY}\nOpen {out}, and keep it beside the folder {media_folder(out).name}.")
    return 0


def _present(study: StudyRecord, files: list[Path], shows_pixels: bool) -> list[Listing]:
    """Returns the videos as the settings and the sheets list them now.

    A mistake in those may conceal a mask, so it stops whatever `shows_pixels`.
    """
    config, problems = None, []
    try:
        config = config_of(files) if files else None
    except StudyError as error:
        problems.append(str(error))
    listings = present_listings(config, study.config)
    problems += [problem for listing in listings for problem in listing.problems]
    if problems and shows_pixels:
        raise_all(["No page is written, since it is not clear what the study hides:", *problems])
    return listings


def _require_free(arguments: Namespace, files: list[Path], listings: list[Listing]) -> None:
    out = arguments.out
    if out.suffix.lower() == ".csv":
        outputs = {
            out: destinations.is_table_of_scores,
            out.with_suffix(".pdf"): destinations.is_plot,
            out.with_suffix(".png"): destinations.is_plot,
        }
    else:
        outputs = {
            out: destinations.is_review_page,
            movie_of(out): destinations.is_review_movie,
            media_folder(out) / "scores.csv": destinations.is_table_of_scores,
        }
    settings: list[object] = [listing.options.model_dump() for listing in listings]
    for file in files:
        with suppress(StudyError):
            settings.append(read_yaml(file))
    named_files = [path for path in paths_named(settings) if path.is_file()]
    videos = [video.source for listing in listings for video in listing.videos]
    destinations.require_free(outputs, [arguments.video, *named_files, *videos])


def _attentive(study: StudyRecord) -> list[str]:
    return [name for name, each in study.config.probes.items() if each["kind"] == "attentive"]


def _model_name(study: StudyRecord, entry: Entry, stride: int | str | None) -> str:
    row = entry.cell.row
    parts = [study.config.report.shown(row.encoder)]
    if row.arm:
        parts.append(row.arm)
    if stride:
        parts.append(f"stride {stride}")
    if entry.seed is not None:
        parts.append(f"seed {entry.seed}")
    if entry.fold:
        parts.append(f"fold {entry.fold}")
    return ", ".join(parts)


def _in_study(index: DatasetIndex, fingerprint: str) -> IndexedVideo | None:
    same = (video for video in index.videos if sampled_part(video.fingerprint) == fingerprint)
    return next(same, None)


def _about_the_fold(study: StudyRecord, entry: Entry, video: IndexedVideo | None) -> str:
    if video and video.fold == entry.fold:
        return f"This video is in the study, and fold {entry.fold} held it out."
    return f"Each fold has a model of its own. --fold chooses among {listed(study.folds, 20)}."


def _familiarity(entry: Entry, index: DatasetIndex, fingerprint: str) -> Iterator[str]:
    """Yields a warning if the model has learned from the video that it is to score."""
    assert entry.encoder
    video = _in_study(index, fingerprint)
    remedy = f" Fold {video.fold} held it out." if video and video.fold else ""
    if video and video.split == "train":
        use = "The model was trained on this video"
    elif video and video.split == "val":
        use = "The model's settings and threshold were chosen with this video"
    elif fingerprint in (sampled_part(each.fingerprint) for each in read_card(entry.encoder).seen):
        use = "The encoder was pre-trained on this video"
    else:
        return
    yield f"{use}, so it may do better here than on a new patient.{remedy}"


def _entry(study: StudyRecord, arguments: Namespace, fingerprint: str) -> Entry:
    """Returns the first entry that has embeddings, and is all that the arguments ask for. Of
    several folds, it prefers the one that held out the video with that `fingerprint`."""
    entries = [
        entry
        for entry in study.entries
        if entry.features and entry.cell.protocol in study.probes and entry.subset.is_whole
        if entry.task.level in ("clip", "frame") and entry.task.target_kind.has_classes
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
    matches = matching(
        entries,
        **{name: getattr(arguments, name) for name in ("encoder", "task", "arm", "seed", "fold")},
        probe=arguments.probe if arguments.probe != "linear" else None,
        stride=arguments.stride and flag(arguments, "stride", 1, parse_stride),
    )
    entry = matches[0]
    if entry.fold and entry.task.index.exists():
        video = _in_study(DatasetIndex.read(entry.task.index), fingerprint)
        entry = next((each for each in matches if video and each.fold == video.fold), entry)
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
    study: StudyRecord, entry: Entry, arguments: Namespace, files: list[Path], hidden: Hidden
) -> tuple[Embedded, Seen | None, int | str | None]:
    """Returns the video's clips, what an attentive probe makes of them, and their stride, which is
    None for single frames."""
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
    frames = sampling.frames
    stride: int | str | None = sampling.stride
    if sampling.trailing:
        frames = card.frames or 1
        stride = sampling.trailing_stride or card.own_stride or 1
    if frames == 1:
        stride = None
    stored = FrameStore(DatasetIndex.read(entry.task.index).videos[0].store)
    packer = Packer(stored.info.size, config.frames.quality)
    hop = flag(arguments, "hop", sampling.hop)
    clips = embed_video(
        arguments, encoder, packer, frames, stride or 1, hop, hidden, sampling.trailing
    )
    if not isinstance(encoder, Looking):
        return clips, None, stride
    seen = encoder.parts(clips.vectors)
    return clips._replace(vectors=seen.vectors), seen, stride
