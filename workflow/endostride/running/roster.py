"""Lists a study's jobs as its last run found them, for the display and for `endostride status`.

That list is the roster. A job is due if it has to run. A batch is several short jobs, its members,
that share one process and one marker file. A stage is what the user is shown in place of the names
of Snakemake's rules. A plan's finals are the jobs that write its tables, figures and pages.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from endostride.formats.versions import Document
from endostride.jobs import paths
from endostride.jobs.records import FitJob, Job
from endostride.running.plans import Plan, report_of
from endostride.running.schedule import Schedule
from endostride.study.needs import Needs

_STAGES = {
    "Download": "download",
    "Frames": "extract_frames",
    "Labels": "index_dataset",
    "Contact sheets": "write_contact_sheets",
    "Baselines": "prepare_baseline",
    "Pre-training": "pretrain",
    "Embeddings": "embed embed_colour",
    "Linear probes": "evaluate_linear probe_classes",
    "Anomaly scores": "evaluate_anomaly",
    "Other probes": "evaluate_probe",
    "Probes that run the encoder": "finetune",
    "MS-TCN": "train_temporal",
    "Stride matrix": "evaluate_matrix",
    "Controls": "evaluate_controls",
    "UMAP": "project_umap",
    "Statistics": "aggregate",
    "Alarms": "score_clinical",
    "Tables": "write_tables write_msn_tables write_named_table write_named_msn_table",
    "Figures": "draw_figures draw_msn_figures draw_named_figure draw_named_msn_figure",
    "Report": "write_report write_msn_report",
}
STAGE_OF = {rule: stage for stage, rules in _STAGES.items() for rule in rules.split()}
"""The stage of each rule, in the order of the work."""


class RosterEntry(NamedTuple):
    """One job of a roster."""

    rule: str
    name: str
    output: Path
    due: bool
    together: int
    """How many jobs its process runs in this run. It is 0 if it gets no process."""
    seconds: float
    """A rough guess at how long that process takes."""
    fold: str = ""
    """The fold of the cross-validation, if that process serves only one."""
    batch: str = ""
    """The batch that runs it in this run, if any. Only its last member counts its process."""

    @property
    def log(self) -> str:
        """The log of the process that runs it."""
        return paths.log(self.rule, self.batch or self.name)

    @property
    def title(self) -> str:
        """Its stage and its name, without the hashes."""
        about = re.sub(r"[-/][0-9a-f]{10}\b|^current$|^umap", "", self.name).replace("/", " ")
        if self.fold:
            about += f" fold {self.fold}"
        if self.together > 1:
            about += f" ({self.together} together)"
        return ": ".join(filter(None, (STAGE_OF[self.rule], about)))


class Roster(Document):
    """A study's jobs. It is written when a run begins."""

    KIND = "roster"

    jobs: tuple[RosterEntry, ...]
    warnings: tuple[str, ...]
    """The warnings that the run began with."""
    process: int
    """The id of the process that ran them."""

    @classmethod
    def of(
        cls, plan: Plan, schedule: Schedule, running: Sequence[Job] = (), on_a_cluster: bool = False
    ) -> Self:
        """Lists the plan's jobs. `running` are those that Snakemake is about to start."""
        needs = Needs(plan.jobs, plan.data)
        processes = {job.output: job for job in running}
        jobs = [*plan.jobs, *plan.finals]
        jobs += [job for job in plan.on_request if job.output in processes]
        report = report_of([plan])
        if plan.study.rule in plan.study.config.studies:
            jobs.append(report)
        folds: dict[Path | None, set[str]] = {}
        for entry in plan.study.entries:
            folds.setdefault(entry.encoder, set()).add(entry.fold)
        members = {output: schedule.members(job) for output, job in processes.items()}

        listed = []
        for job in jobs:
            # The report is of all studies, and so no job of this one's schedule.
            is_due = job.output in processes or (job is not report and schedule.is_due(job))
            line = RosterEntry(job.rule, job.name, job.output, is_due, together=0, seconds=0)
            together = members.get(job.marker or job.output, []) if is_due else []
            if together and job.marker:
                line = line._replace(batch=processes[job.marker].name)
            if together and together[-1].output == job.output:
                on_gpu = bool(job.gpus or (job.wants_gpu and on_a_cluster))
                served = {fold for member in together for fold in _folds_of(member, folds)}
                line = line._replace(
                    together=len(together),
                    seconds=round(needs.seconds(together, on_gpu)),
                    fold=served.pop() if len(served) == 1 else "",
                )
            listed.append(line)
        return cls(jobs=tuple(listed), warnings=plan.study.warnings, process=os.getpid())


def _folds_of(job: Job, by_encoder: dict[Path | None, set[str]]) -> set[str]:
    """Returns the folds that a job serves."""
    if isinstance(job, FitJob):
        return {job.fold}
    return by_encoder.get(getattr(job, "encoder", job.output.parent), {""})
