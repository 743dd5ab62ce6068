"""The stride study: a grid of strides and seeds, and its baselines."""

from dataclasses import replace

from endostride.config.schema import Config
from endostride.config.sources import VideoMaeOptions
from endostride.datasets.splits import encoder_leaks
from endostride.errors import StudyError
from endostride.plan.data import DataPlan, DataRequest, plan_data
from endostride.plan.encoders import (
    PlannedEncoder,
    msn_encoder,
    ready_made,
    untrained,
    videomae_encoder,
)
from endostride.plan.evaluations import embed_job, evaluate_jobs, project_job
from endostride.plan.identity import digest
from endostride.plan.jobs import Cell, Job, StudyJob
from endostride.plan.study import Plan


def stride_data(config: Config) -> DataPlan:
    return plan_data(config, DataRequest(config.dataset, config.clip.size))


def plan_stride_study(config: Config) -> Plan:
    data, problems = stride_data(config), []
    encoders = [
        videomae_encoder(config, data, s, seed) for s in config.strides for seed in config.seeds
    ]
    for label in config.baselines:
        try:
            encoders += _baseline(config, data, label)
        except StudyError as error:
            problems.append(str(error))
    jobs: list[Job] = []
    cells, embedded = [], []
    for encoder in encoders:
        if encoder.known:
            problems += encoder_leaks(
                encoder.known, encoder.folder, config.dataset, [each.video for each in data.videos]
            )
        embed = embed_job(config, data, encoder)
        evaluations = evaluate_jobs(config, data, encoder, embed)
        jobs += [*encoder.jobs, embed, *evaluations]
        embedded.append((encoder, embed))
        cells.append(
            Cell(
                encoder=encoder.label,
                stride=encoder.stride,
                seed=encoder.seed,
                folder=encoder.folder,
                scores={job.rule: job.output for job in evaluations},
            )
        )
    projection = project_job(config, data, embedded)
    reported = config.model_dump(
        exclude={"studies", "compute", "device", "datasets", "encoders", "msn"}
    )
    study = StudyJob(
        rule="stride",
        name=digest("study", config=reported, cells=cells),
        config=config,
        index=data.index.output,
        cells=tuple(cells),
        projection=projection.output,
        warnings=tuple(data.dataset.warnings),
    )
    # Where the splits leak, so does every encoder; the cause alone is worth reading.
    return Plan(
        study,
        [data],
        [*jobs, projection],
        [p for p in problems if not (data.problems and p.startswith("Leakage"))],
    )


def _baseline(config: Config, data: DataPlan, label: str) -> list[PlannedEncoder]:
    options = config.encoders[label]
    if options.kind == "untrained":
        return [untrained(config, label, seed) for seed in config.seeds]
    if options.kind == "msn":
        every = config.msn.phases.every if config.msn.phases else "1s"
        return [
            msn_encoder(config, label, config.msn.pretrain, [data], every, s) for s in config.seeds
        ]
    if isinstance(options, VideoMaeOptions):
        encoder = videomae_encoder(config, data, options.stride, options.seed)
        return [replace(encoder, label=label, stride=None, seed=None)]
    return [ready_made(config, label)]
