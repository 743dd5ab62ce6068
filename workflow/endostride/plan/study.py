"""A planned study."""

from collections.abc import Iterable, Sequence

from endostride.formats.atomic import update_text
from endostride.plan import paths
from endostride.plan.data import DataPlan
from endostride.plan.jobs import Job, Study


class Plan:
    def __init__(
        self, study: Study, data: Sequence[DataPlan], jobs: Iterable[Job], problems: Iterable[str]
    ) -> None:
        self.study, self.data = study, data
        # Jobs of one name do the same work, such as the default cell of every ablation.
        every_job = (*(job for each in data for job in each.jobs), *jobs)
        self.jobs = list({(job.rule, job.name): job for job in every_job}.values())
        self.problems = list(
            dict.fromkeys([*(p for each in data for p in each.problems), *problems])
        )
        """The plan must not be run unless this is empty."""

    def of(self, rule: str) -> list[Job]:
        return [job for job in self.jobs if job.rule == rule]

    def save(self) -> None:
        for each in self.data:
            each.save()
        for job in (*self.jobs, self.study):
            update_text(job.file, job.model_dump_json(), durable=False)
        update_text(paths.planned(self.study.rule), self.study.name)
