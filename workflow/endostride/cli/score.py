"""endostride score: a finished study's probes, applied to a new video."""

from argparse import Namespace

import numpy as np
import pandas as pd
from scipy.special import expit

from endostride.cli.one_video import Embedded, embed_video, flag
from endostride.cli.study import config_of, enter_study
from endostride.data.images import Packer
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.results import write_results
from endostride.metrics.alarms import best_f1_threshold
from endostride.models.encoders import open_encoder
from endostride.plan import paths
from endostride.plan.build import build_plan
from endostride.plan.jobs import Cell, EvaluateJob, StudyJob
from endostride.protocols.anomaly import anomaly_scores
from endostride.protocols.clips import Clips, clip_table, with_embeddings
from endostride.protocols.linear import polyp_probe
from endostride.report.style import save_figure
from endostride.report.timeline import RESEARCH_ONLY, timeline


def run(arguments: Namespace) -> int:
    arguments.video, arguments.out = arguments.video.resolve(), arguments.out.resolve()
    if arguments.out.suffix.lower() != ".csv":
        raise StudyError("--out must end in .csv; the plot goes beside it.")
    files, started = enter_study(arguments), paths.started("stride")
    if started.exists() and not arguments.configfile:
        study = StudyJob.read(paths.job_file("stride", started.read_text()))
    else:
        planned = build_plan(config_of(files)).study
        assert isinstance(planned, StudyJob)
        study = planned
    cell = _cell(study, arguments)
    name = cell.scores["evaluate_linear"].parent.relative_to(paths.EVALUATIONS / "linear")
    job, config = EvaluateJob.read(paths.job_file("evaluate_linear", str(name))), study.config
    assert cell.stride
    packer = Packer(config.frames.size or config.clip.size, config.frames.quality)
    hop = flag(arguments, "hop", config.evaluate.hop)
    clips = embed_video(arguments, open_encoder(cell.folder), packer, job.frames, cell.stride, hop)
    index = DatasetIndex.read(job.index)
    scores, threshold = _scores(job, index, clips)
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


def _scores(job: EvaluateJob, index: DatasetIndex, new: Embedded) -> tuple[pd.DataFrame, float]:
    """The study's own protocols, with the video as one more split that is fitted on by none."""
    (stored,) = job.sets
    table = clip_table(index.videos, job.frames, stored.stride, job.settings)
    known = with_embeddings(table[table["split"] != "test"], index, stored.folders["natural"])
    added = pd.DataFrame({"split": "new", "polyp": 0.0, "start": new.positions[:, 0]})
    clips = Clips(
        pd.concat([known.table, added], ignore_index=True),
        np.concatenate([known.vectors, new.vectors]),
        (),
    )
    evaluations = [
        polyp_probe(clips, job.settings.probe),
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
