"""endostride score: a finished study's probes, applied to a new video."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import expit

from endostride.cli.one_video import Embedded, embed_video, flag
from endostride.cli.study import config_of, enter_study
from endostride.config.picture import Picture
from endostride.config.schema import Config
from endostride.data.images import Packer
from endostride.datasets.fingerprints import measure
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.results import write_results
from endostride.metrics.alarms import best_f1_threshold
from endostride.models.encoders import open_encoder
from endostride.plan import paths
from endostride.plan.build import build_plan
from endostride.plan.evaluations import clips_folder
from endostride.plan.inspection import is_current
from endostride.plan.jobs import Cell, IndexJob, StudyJob, started_studies
from endostride.protocols.anomaly import anomaly_scores
from endostride.protocols.clips import Clips, clip_table, with_embeddings
from endostride.protocols.linear import polyp_probe
from endostride.report.style import save_figure
from endostride.report.timeline import RESEARCH_ONLY, timeline

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    arguments.video, arguments.out = arguments.video.resolve(), arguments.out.resolve()
    if arguments.out.suffix.lower() != ".csv":
        raise StudyError("--out must end in .csv; the plot goes beside it.")
    files = enter_study(arguments)
    started = [] if arguments.configfile else started_studies()
    study = next((each for each in started if isinstance(each, StudyJob)), None)
    study = study or cast(StudyJob, build_plan(config_of(files)).study)
    cell, config = _cell(study, arguments), study.config
    assert cell.stride
    folder = clips_folder(config, "/".join(cell.folder.parts[-2:]), cell.stride)
    if not is_current(folder, cell.folder):
        raise StudyError(
            f"The embeddings in {folder} are not those of the present weights. Run the study first."
        )
    packer = Packer(config.frames.size or config.clip.size, config.frames.quality)
    hop, picture = flag(arguments, "hop", config.evaluate.hop), _picture(study, arguments)
    clips = embed_video(
        arguments, open_encoder(cell.folder), packer, config.clip.frames, cell.stride, hop, picture
    )
    index = DatasetIndex.read(study.index)
    scores, threshold = _scores(config, cell.stride, folder, index, clips)
    write_results(arguments.out, scores.assign(synthetic=index.synthetic, note=RESEARCH_ONLY))
    title = f"{arguments.video.name}, by the encoder of stride {cell.stride}, seed {cell.seed}"
    save_figure(
        timeline(scores, threshold, title), arguments.out.with_suffix(".pdf"), index.synthetic
    )
    print(f"{RESEARCH_ONLY}\nWrote {arguments.out}, with a PDF and a PNG beside it.")
    return 0


def _cell(study: StudyJob, arguments: Namespace) -> Cell:
    stride = flag(arguments, "stride", study.config.strides[0])
    seed = study.config.seeds[0] if arguments.seed is None else arguments.seed
    for cell in study.cells:
        if (cell.stride, cell.seed) == (stride, seed) and cell.scores["evaluate_linear"].exists():
            return cell
    raise StudyError(
        f"There is no finished study here with stride {stride} and seed {seed}. "
        "Give its folder with -d, and see endostride status."
    )


def _picture(study: StudyJob, arguments: Namespace) -> Picture:
    """What the study did to this video; or else to all of its videos, or to the data set."""
    file = paths.job_file("index_dataset", study.index.stem)
    job = IndexJob.read(file) if file.exists() else build_plan(study.config).data[0].index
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


def _scores(
    config: Config, stride: int | str, folder: Path, index: DatasetIndex, new: Embedded
) -> tuple[pd.DataFrame, float]:
    """The study's own protocols, with the video as one more split that is fitted on by none."""
    table = clip_table(index.videos, config.clip.frames, stride, config.evaluate)
    known = with_embeddings(table[table["split"] != "test"], index, folder)
    added = pd.DataFrame({"split": "new", "polyp": 0.0, "start": new.positions[:, 0]})
    clips = Clips(
        pd.concat([known.table, added], ignore_index=True),
        np.concatenate([known.vectors, new.vectors]),
        (),
    )
    evaluations = [
        polyp_probe(clips, config.evaluate.probe),
        *(anomaly_scores(clips, d) for d in ("euclidean", "mahalanobis")),
    ]
    scores = {}
    for evaluation in evaluations:
        if evaluation.predictions is None:
            raise StudyError(f"This study cannot score polyps: {evaluation.scores[0].note}.")
        scores[evaluation.protocol] = evaluation.predictions.query("split == 'new'")[
            "score"
        ].to_numpy()
        if evaluation.protocol == "linear":
            val = evaluation.predictions.query("split == 'val'")
            threshold = best_f1_threshold(val["target"].to_numpy(), val["score"].to_numpy())
    logits = scores.pop("linear")
    columns = {"start": new.positions[:, 0], "time": new.times[:, 0], "end_time": new.times[:, -1]}
    alarm = np.nan if np.isnan(threshold) else (logits >= threshold).astype(int)
    return pd.DataFrame(columns | {"polyp_score": expit(logits), "alarm": alarm} | scores), float(
        expit(threshold)
    )
