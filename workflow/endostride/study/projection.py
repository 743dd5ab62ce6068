"""Plans the job that maps encoders' embeddings onto a plane, by UMAP.

A panel is the map of one encoder at one stride, the distance between a clip's frames. An
`EncoderCells` holds what was planned for one encoder, under one seed and in one fold of the
cross-validation. Its `mapped` is the task and the embeddings to show.
"""

from collections.abc import Sequence
from pathlib import Path

from endostride.jobs.identity import digest
from endostride.jobs.records import Panel, ProjectJob
from endostride.study.address import Address
from endostride.study.builder import PlanBuilder
from endostride.study.cells import EncoderCells


def panel_name(line: Address) -> str:
    """Returns the name under which the map of one encoder at one stride is stored."""
    return "/".join((line.encoder, line.arm, line.eval_stride or "frames"))


def plan_projection(
    builder: PlanBuilder, planned: Sequence[EncoderCells], seed: int, fold: str
) -> Path | None:
    """Plans a map for each encoder that the study is about, under one seed and in one fold.

    All are one job, as UMAP is slow to start. Returns its output, or None if nothing is mapped.
    """
    panels: list[Panel] = []
    cards = []
    embeddings = []
    made_from = []
    for cells in planned:
        scoring = cells.mapped
        if not (scoring and scoring.embedding and cells.fold == fold):
            continue
        if scoring.encoder.seed not in (None, seed):
            continue
        for eval_stride, part in scoring.parts.items():
            assert part.features
            name = panel_name(cells.spec.row.at(eval_stride))
            panels.append(Panel(name, scoring.task, part.sampling, part.features))
        cards.append(scoring.encoder.card)
        embeddings.append(scoring.embedding.output)
        made_from += scoring.encoder.user_fields["made_from"]
    if not panels:
        return None

    identity = digest(
        "projection",
        panels=[
            (panel.name, panel.task.index.stem, panel.task.name, panel.sampling, panel.features)
            for panel in panels
        ],
        umap=builder.config.umap,
        of_all_folds=True if fold else None,
    )
    job = ProjectJob(
        rule="project_umap",
        name=f"umap-{identity}",
        inputs={
            "index": list(dict.fromkeys(panel.task.index for panel in panels)),
            "encoders": cards,
            "embeddings": embeddings,
        },
        made_from=made_from,
        panels=tuple(panels),
        max_clips=builder.config.umap.max_clips,
    )
    builder.jobs.append(job)
    return job.output
