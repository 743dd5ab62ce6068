"""endostride score: applies a finished study's encoder and probe to a new video.

An entry is the study's record of one result: its encoder, task, probe, seed and fold, and where its
files are. A listing is the videos of one data set, with what is hidden of each. A fingerprint
identifies a video by its content.
"""

import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from endostride.cli import destinations
from endostride.cli.hiding import Hidden, what_is_hidden
from endostride.cli.new_scores import doubts_about, lanes_of, new_scores
from endostride.cli.one_video import Embedded, embed_video, spacing_flag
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
from endostride.formats.unusable import Stretch, reasons_at
from endostride.models.encoders import ClipEncoder, open_encoder
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.applying import AttentiveOutputs, AttentiveReadOut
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
from endostride.tasks.samples import Samples, load_samples

log = logging.getLogger(__name__)


_TITLE_INCHES = 5.5
_MOST_FOLDS_NAMED = 20


class _Scored(NamedTuple):
    """A new video's scores, with all that is shown beside them."""

    clips: Embedded
    seen: AttentiveOutputs | None
    """What the attentive probe made of the clips. None if the probe is linear."""
    known: Samples
    """The study's own samples of the task."""
    scores: pd.DataFrame
    thresholds: np.ndarray
    warnings: list[str]
    model_name: str
    synthetic: bool
    """Whether the study's videos are synthetic."""
    unusable: Sequence[Stretch] = ()
    """Where the new video is blank, frozen or blurred."""

    @property
    def table(self) -> pd.DataFrame:
        """Returns the scores as they are written, with the caveats in every row."""
        return self.scores.assign(synthetic=self.synthetic, note=RESEARCH_ONLY)


def run(arguments: Namespace) -> int:
    """Scores the video, and writes a page or a table to --out. Returns the exit status."""
    # Before entering the study's folder, which changes what a relative path means.
    arguments.video = arguments.video.resolve()
    arguments.out = arguments.out.resolve()
    suffix = arguments.out.suffix.lower()
    if suffix not in (".csv", ".html"):
        raise StudyError(
            "--out must end in .html, for a page to watch, or in .csv, for the scores."
        )
    writes_page = suffix == ".html"
    files = enter_study(arguments)
    started = started_studies()
    study = next((record for record in started if record.rule == "stride"), None)
    if arguments.configfile or not study:
        study = build_plan(config_of(files)).study

    fingerprint = measure(arguments.video) if arguments.video.exists() else ""
    entry = _choose_entry(study, arguments, fingerprint)
    index = DatasetIndex.read(entry.task.index)
    in_study = _in_study(index, fingerprint)

    studies = [study, *(other for other in started if other is not study)]
    stored = [listing for record in studies for listing in stored_listings(record)]
    present = _present(study, files, shows_pixels=writes_page)
    _require_free(arguments, writes_page, files, [*stored, *present])
    known_fingerprint = in_study.fingerprint if in_study else ""
    reading = reading_for(index_job(study, entry.task.index), known_fingerprint)
    hidden = what_is_hidden(arguments, stored, present, reading)

    encoder = _open_encoder(study, entry, files)
    scored = _score(study, entry, index, encoder, arguments, hidden, fingerprint)
    for warning in scored.warnings:
        log.warning("Warning: %s", warning)
    print(f"Scored by {scored.model_name}.")
    if entry.fold:
        print(_about_the_fold(study, entry, in_study))
    if writes_page:
        _write_page(arguments, study, entry, index.name, scored, hidden)
    else:
        _write_table(arguments, entry.task.name, scored)
    return 0


def _score(
    study: StudyRecord,
    entry: Entry,
    index: DatasetIndex,
    encoder: ClipEncoder | None,
    arguments: Namespace,
    hidden: Hidden,
    fingerprint: str,
) -> _Scored:
    """Embeds the video's clips as the study did its own, and scores them."""
    assert entry.features and entry.sampling
    config = study.config
    frames, stride = _clip_shape(entry)
    size = FrameStore(index.videos[0].store).info.size
    packer = Packer(size, config.frames.quality)
    hop = spacing_flag(arguments, "hop", entry.sampling.hop)
    clips = embed_video(
        arguments, encoder, packer, frames, stride or 1, hop, hidden, entry.sampling.trailing
    )
    seen = None
    if isinstance(encoder, AttentiveReadOut):
        seen = encoder.parts(clips.vectors)
        clips = clips._replace(vectors=seen.vectors)

    known = load_samples(entry.task, entry.sampling, entry.features)
    if seen and seen.logits.shape[1] < len(known.classes):
        known = without_external_classes(known)  # The attentive probe has no output for them.
    linear_settings = config.probes.get("linear") or config.evaluate.probe.model_dump()
    point = config.evaluate.operating_point
    scores, thresholds = new_scores(linear_settings, point, entry, known, clips, seen)
    warnings = list(_familiarity(entry, index, fingerprint))
    warnings += doubts_about(known, clips, scores, index.synthetic)
    model_name = _model_name(study, entry, stride)
    scores["unusable"] = reasons_at(clips.unusable, clips.times[:, -1])
    return _Scored(
        clips,
        seen,
        known,
        scores,
        thresholds,
        warnings,
        model_name,
        index.synthetic,
        clips.unusable,
    )


def _write_table(arguments: Namespace, task_name: str, scored: _Scored) -> None:
    """Writes the scores to --out as CSV, and their plot beside it."""
    out = arguments.out
    write_results(out, scored.table)
    title_lines = [f"{arguments.video.name}, by {scored.model_name}"]
    title_lines += [wrapped(warning, _TITLE_INCHES) for warning in scored.warnings]
    title = "\n".join(title_lines)
    if scored.known.kind.is_yes_or_no:
        figure = timeline(scored.scores, task_name, scored.thresholds, title, scored.unusable)
    else:
        figure = class_timeline(
            scored.scores, task_name, scored.known.classes, title, scored.unusable
        )
    save_figure(figure, out.with_suffix(".pdf"), scored.synthetic)
    print(f"{RESEARCH_ONLY}\nWrote {out}, with a PDF and a PNG beside it.")


def _write_page(
    arguments: Namespace,
    study: StudyRecord,
    entry: Entry,
    dataset: str,
    scored: _Scored,
    hidden: Hidden,
) -> None:
    """Writes the page to --out, and the movie and the scores to a folder beside it."""
    out = arguments.out
    clips = scored.clips
    shown = study.config.report.shown
    probe = study.probes[entry.cell.protocol] if scored.seen else "linear"
    review = Review(
        title=arguments.video.name,
        about=(
            f"Scored by {scored.model_name}, with the {probe} probe that was fitted on "
            f"{shown(dataset)}."
        ),
        warnings=scored.warnings,
        noun="alarms" if scored.known.kind.is_yes_or_no else "predicted stretches",
        lanes=lanes_of(scored.scores, scored.known, shown(entry.task.name), scored.thresholds),
        ends=clips.positions[:, -1],
        times=clips.frame_times,
        kept=clips.kept,
        attention=scored.seen.attention if scored.seen else None,
        unusable=scored.unusable,
    )
    frame_count = np.flatnonzero(clips.kept)[-1] + 1
    # The table first, since it marks the folder as ours even if this is interrupted.
    write_results(media_folder(out) / "scores.csv", scored.table)
    images = shown_images(arguments.video, hidden.fps, hidden.picture, frame_count, hidden.reading)
    write_review(out, review, images)
    attentive = _attentive_probes(study)
    if attentive and not scored.seen:
        print(f"To see where a model looks, add --probe {attentive[0]}.")
    print(f"{RESEARCH_ONLY}\nOpen {out}, and keep it beside the folder {media_folder(out).name}.")


def _present(study: StudyRecord, files: list[Path], shows_pixels: bool) -> list[Listing]:
    """Returns the videos as the settings and the sheets list them now.

    A mistake in those may conceal a mask, so it stops whatever `shows_pixels`.
    """
    config = None
    problems = []
    try:
        config = config_of(files) if files else None
    except StudyError as error:
        problems.append(str(error))
    listings = present_listings(config, study.config)
    problems += [problem for listing in listings for problem in listing.problems]
    if problems and shows_pixels:
        raise_all(["No page is written, since it is not clear what the study hides:", *problems])
    return listings


def _require_free(
    arguments: Namespace, writes_page: bool, files: list[Path], listings: list[Listing]
) -> None:
    """Raises a StudyError if an output would replace anything but an earlier output."""
    out = arguments.out
    if writes_page:
        outputs = {
            out: destinations.is_review_page,
            movie_of(out): destinations.is_review_movie,
            media_folder(out) / "scores.csv": destinations.is_table_of_scores,
        }
    else:
        outputs = {
            out: destinations.is_table_of_scores,
            out.with_suffix(".pdf"): destinations.is_plot,
            out.with_suffix(".png"): destinations.is_plot,
        }
    settings: list[object] = [listing.options.model_dump() for listing in listings]
    for file in files:
        with suppress(StudyError):
            settings.append(read_yaml(file))
    named_files = [path for path in paths_named(settings) if path.is_file()]
    videos = [video.source for listing in listings for video in listing.videos]
    destinations.require_free(outputs, [arguments.video, *named_files, *videos])


def _attentive_probes(study: StudyRecord) -> list[str]:
    """Returns the names of the study's attentive probes."""
    return [name for name, probe in study.config.probes.items() if probe["kind"] == "attentive"]


def _model_name(study: StudyRecord, entry: Entry, stride: int | str | None) -> str:
    """Returns the encoder's name, with its arm, stride, seed and fold where it has those."""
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
    """Returns the study's video with that fingerprint, or None if the video is new to it."""
    same = (video for video in index.videos if sampled_part(video.fingerprint) == fingerprint)
    return next(same, None)


def _about_the_fold(study: StudyRecord, entry: Entry, video: IndexedVideo | None) -> str:
    if video and video.fold == entry.fold:
        return f"This video is in the study, and fold {entry.fold} held it out."
    folds = listed(study.folds, _MOST_FOLDS_NAMED)
    return f"Each fold has a model of its own. --fold chooses among {folds}."


def _familiarity(entry: Entry, index: DatasetIndex, fingerprint: str) -> Iterator[str]:
    """Yields a warning if the model has learned from the video that it is to score."""
    assert entry.encoder
    video = _in_study(index, fingerprint)
    remedy = f" Fold {video.fold} held it out." if video and video.fold else ""
    if video and video.split == "train":
        use = "The model was trained on this video"
    elif video and video.split == "val":
        use = "The model's settings and threshold were chosen with this video"
    elif fingerprint in _pretrained_on(entry.encoder):
        use = "The encoder was pre-trained on this video"
    else:
        return
    yield f"{use}, so it may do better here than on a new patient.{remedy}"


def _pretrained_on(encoder: Path) -> set[str]:
    """Returns the fingerprints of the videos that the encoder in this folder has learned from."""
    return {sampled_part(video.fingerprint) for video in read_card(encoder).seen}


def _choose_entry(study: StudyRecord, arguments: Namespace, fingerprint: str) -> Entry:
    """Returns the first entry that has embeddings, and is all that the arguments ask for.

    Of several folds, it prefers the one that held out the video with that `fingerprint`.
    """
    entries = _entries_for(study, arguments.probe)
    stride = arguments.stride and spacing_flag(arguments, "stride", 1, parse_stride)
    matches = matching(
        entries,
        encoder=arguments.encoder,
        task=arguments.task,
        arm=arguments.arm,
        seed=arguments.seed,
        fold=arguments.fold,
        probe=None if arguments.probe == "linear" else arguments.probe,
        stride=stride,
    )
    entry = matches[0]
    if entry.fold and entry.task.index.exists():
        video = _in_study(DatasetIndex.read(entry.task.index), fingerprint)
        if video:
            entry = next((match for match in matches if match.fold == video.fold), entry)
    _require_finished(entry)
    return entry


def _entries_for(study: StudyRecord, probe: str | None) -> list[Entry]:
    """Returns the entries that could score a new video, given the value of --probe."""
    entries = [
        entry
        for entry in study.entries
        if entry.features and entry.cell.protocol in study.probes and entry.subset.is_whole
        if entry.task.level in ("clip", "frame") and entry.task.target_kind.has_classes
    ]
    if not entries:
        raise StudyError("This study has no task on clips or frames whose probes use embeddings.")
    attentive = _attentive_probes(study)
    usable = ["linear", *attentive]
    if probe is not None and probe not in usable:
        raise StudyError(f"--probe is {probe}. Choose from: {listed(usable)}.")
    if probe != "linear":
        return entries
    # The linear probe is fitted by this command, so the embeddings of any other probe serve.
    not_attentive = [entry for entry in entries if entry.cell.protocol not in attentive]
    if not_attentive:
        return not_attentive
    return [
        entry.model_copy(update={"cell": entry.cell._replace(protocol="linear")})
        for entry in entries
    ]


def _require_finished(entry: Entry) -> None:
    """Raises a StudyError unless the entry's embeddings are there, and are of today's weights."""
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


def _open_encoder(study: StudyRecord, entry: Entry, files: list[Path]) -> ClipEncoder | None:
    """Returns the entry's encoder, joined with its probe if that is attentive.

    It returns None for the colour statistics, which are no network.
    """
    assert entry.encoder and entry.scores
    card = read_card(entry.encoder)
    plugin = None
    if card.plugin:
        # The config's own word decides whether a plug-in runs, not the encoder's folder.
        options = config_of(files).encoders.get(entry.cell.row.encoder)
        plugin = getattr(options, "kind", None)
    if card.kind == "colour":
        return None
    encoder = open_encoder(entry.encoder, plugin)
    if entry.cell.protocol not in _attentive_probes(study):
        return encoder
    if not entry.scores.exists():
        raise StudyError("The attentive probe is not trained yet. See endostride status.")
    probe = study.config.probes[entry.cell.protocol]
    settings = {name: value for name, value in probe.items() if name != "kind"}
    return AttentiveReadOut(
        encoder, entry.scores.parent / entry.part, AttentiveSettings(**settings)
    )


def _clip_shape(entry: Entry) -> tuple[int, int | str | None]:
    """Returns the frames in the entry's clips, and their stride, which is None for one frame."""
    assert entry.encoder and entry.sampling
    sampling = entry.sampling
    frames = sampling.frames
    stride = sampling.stride
    if sampling.trailing:
        card = read_card(entry.encoder)
        frames = card.frames or 1
        stride = sampling.trailing_stride or card.own_stride or 1
    if frames == 1:
        return frames, None
    return frames, stride
