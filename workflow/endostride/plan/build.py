"""From settings to every job of a study."""

from dataclasses import dataclass

from endostride.config.schema import Config
from endostride.formats.atomic import update_text
from endostride.plan import paths
from endostride.plan.data import DataPlan, plan_data
from endostride.plan.encoders import baseline_encoders, pretrained_encoders
from endostride.plan.evaluations import embed_job, evaluate_jobs, project_job
from endostride.plan.identity import digest
from endostride.plan.jobs import Cell, Job, StudyJob


@dataclass
class Plan:
    data: DataPlan
    jobs: list[Job]
    study: StudyJob
    problems: list[str]
    """The plan must not be run unless this is empty."""

    def of(self, rule: str) -> list[Job]:
        return [job for job in self.jobs if job.rule == rule]

    def save(self) -> None:
        self.data.save()
        for job in (*self.jobs, self.study):
            update_text(job.file, job.model_dump_json(), durable=False)
        update_text(paths.PLANNED, self.study.name)


def build_plan(config: Config) -> Plan:
    """Reads the listing of the data set, and writes nothing under results."""
    data = plan_data(config)
    problems, jobs, cells, embedded = list(dict.fromkeys(data.problems)), list(data.jobs), [], []
    for encoder in (*pretrained_encoders(config, data), *baseline_encoders(config, data, problems)):
        embed = embed_job(config, data, encoder)
        evaluations = evaluate_jobs(config, data, encoder, embed)
        jobs += filter(None, [encoder.job, embed, *evaluations])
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
    reported = config.model_dump(exclude={"compute", "device", "datasets"})
    study = StudyJob(
        rule="study",
        name=digest("study", config=reported, cells=cells),
        config=config,
        index=data.index.output,
        cells=tuple(cells),
        projection=projection.output,
        warnings=tuple(data.dataset.warnings),
    )
    return Plan(data, [*jobs, projection], study, problems)
