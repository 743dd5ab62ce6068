"""The stride study: a grid of strides and seeds, and its baselines."""

from dataclasses import replace

from endostride.config.sources import VideoMaeOptions
from endostride.datasets.splits import encoder_leaks
from endostride.errors import StudyError
from endostride.plan.data import Planning, unlabelled_request
from endostride.plan.encoders import (
    PlannedEncoder,
    msn_encoder,
    ready_made,
    untrained,
    videomae_encoder,
)
from endostride.plan.evaluations import embed_job, evaluate_jobs, project_job
from endostride.plan.finals import stride_finals
from endostride.plan.identity import digest
from endostride.plan.jobs import Cell, Job, StudyJob
from endostride.plan.study import Plan


def plan_stride_study(planning: Planning) -> Plan:
    config, data, problems = planning.config, planning.stride_data, []
    encoders = [
        videomae_encoder(planning, s, seed) for s in config.strides for seed in config.seeds
    ]
    for label in config.baselines:
        try:
            encoders += _baseline(planning, label)
        except StudyError as error:
            problems.append(str(error))
    jobs: list[Job] = []
    cells, embedded = [], []
    for encoder in encoders:
        # Where the splits leak, so does every encoder; the cause alone is worth reading.
        if encoder.known and not data.problems:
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
        mode="json", exclude={"studies", "compute", "device", "datasets", "encoders", "msn"}
    )
    shown = [cell.model_dump(mode="json") for cell in cells]
    study = StudyJob(
        rule="stride",
        name=digest("study", config=reported, cells=shown, warnings=planning.warnings),
        config=config,
        index=data.index.output,
        cells=tuple(cells),
        projection=projection.output,
        warnings=planning.warnings,
        splits_by_settings=planning.splits_by_settings,
    )
    return Plan(study, planning, [*jobs, projection], stride_finals(study), problems)


def _baseline(planning: Planning, label: str) -> list[PlannedEncoder]:
    config = planning.config
    options = config.encoders[label]
    if options.kind == "untrained":
        return [untrained(config, label, seed) for seed in config.seeds]
    if options.kind == "msn":
        task, settings = config.msn.phases, config.msn.pretrain
        every, extra = task.every if task else "1s", unlabelled_request(config, task, None)
        return [
            msn_encoder(planning, label, settings, planning.stride_data, extra, every, seed)
            for seed in config.seeds
        ]
    if isinstance(options, VideoMaeOptions):
        encoder = videomae_encoder(planning, options.stride, options.seed)
        return [replace(encoder, label=label, stride=None, seed=None)]
    return [ready_made(planning, label)]
