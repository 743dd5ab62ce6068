"""A planned study."""

from collections.abc import Iterable, Sequence

from endostride.plan.data import DataPlan, Planning
from endostride.plan.finals import report_job
from endostride.plan.jobs import FinalJob, Job, Study


class Plan:
    def __init__(
        self,
        study: Study,
        planning: Planning,
        jobs: Iterable[Job],
        finals: Sequence[FinalJob],
        problems: Iterable[str],
    ) -> None:
        self.study, self.finals, self.names = study, finals, planning.names
        self.data: list[DataPlan] = planning.data_plans
        # Jobs of one name do the same work, such as the default cell of every ablation.
        every_job = (*(job for each in self.data for job in each.jobs), *jobs)
        self.jobs = list({(job.rule, job.name): job for job in every_job}.values())
        """Those whose outputs are named after their content."""
        self.problems = list(
            dict.fromkeys([*(p for each in self.data for p in each.problems), *problems])
        )
        """The plan must not be run unless this is empty."""

    def of(self, rule: str) -> list[Job]:
        return [job for job in (*self.jobs, *self.finals) if job.rule == rule]

    def save(self) -> None:
        self.names.save()
        for each in self.data:
            each.save()
        for job in (*self.jobs, *self.finals, self.study):
            job.save()


def report_of(plans: Sequence[Plan]) -> FinalJob:
    """The one page for those of the `plans` that are in `studies`."""
    shown = [plan for plan in plans if plan.study.rule in plan.study.config.studies] or plans
    return report_job([plan.study for plan in shown], [job for p in shown for job in p.finals])
