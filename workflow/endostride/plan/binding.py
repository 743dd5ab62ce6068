"""What the Snakemake rules ask of the plan."""

import json
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from endostride.config.load import load_config
from endostride.errors import StudyError, raise_all
from endostride.formats.atomic import update_text
from endostride.plan import paths
from endostride.plan.build import Plan, build_plan
from endostride.plan.jobs import Job


class Binding:
    """Only the process that the user started reads the config and the data.

    A cluster job parses the Snakefile again when it starts, perhaps days later. There the rules
    are answered from the saved job files, so later edits cannot change what it computes.
    """

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self.plan: Plan | None = None
        self._jobs: dict[tuple[str, str], Job] = {}
        if not workflow.is_main_process:
            return
        try:
            self.plan = build_plan(load_config(config, workflow.overwrite_configfiles or ()))
            raise_all(self.plan.problems)
        except StudyError as error:
            print(f"endostride cannot start:\n{error}", file=sys.stderr)
            raise SystemExit(1) from None
        self._jobs = {(job.rule, job.name): job for job in self.plan.jobs}
        if not workflow.output_settings.dryrun:
            self.plan.save()

    def _job(self, rule: str, name: str) -> Job:
        if (rule, name) not in self._jobs:
            saved = json.loads(paths.job_file(rule, name).read_bytes())
            self._jobs[rule, name] = Job(**{key: saved[key] for key in Job.model_fields})
        return self._jobs[rule, name]

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        """Names stand for content, so the age of an input says nothing: all are ancient."""

        def files(wildcards: Any) -> list[str]:
            job = self._job(rule, wildcards.name)
            waiting = job.after if self.plan and not job.output.exists() else ()
            return [ancient(str(path)) for path in (*job.needs, *waiting)]

        return files

    def file(self, rule: str) -> Callable[[Any], str]:
        return lambda wildcards: str(paths.job_file(rule, wildcards.name))

    def threads(self, rule: str) -> Callable[[Any], int]:
        return lambda wildcards: self._job(rule, wildcards.name).threads

    def gpus(self, rule: str) -> Callable[[Any], int]:
        return lambda wildcards: self._job(rule, wildcards.name).gpus

    def outputs(self, *rules: str) -> list[str]:
        return [str(job.output) for job in self._jobs.values() if job.rule in rules]

    @property
    def study_file(self) -> str:
        """Its name changes with the study, which makes the final rules run again."""
        return str(self.plan.study.file) if self.plan else ""

    @property
    def stamp(self) -> list[Path]:
        """Does the same by its date, for a results folder that came without .snakemake."""
        return [paths.PLANNED] if paths.PLANNED.exists() else []

    def started(self) -> None:
        """Removes an earlier study's tables, which would outlive a run that fails half-way."""
        if self.plan is None:
            return
        if paths.STARTED.exists() and paths.STARTED.read_text() != self.plan.study.name:
            for path in paths.FINAL:
                path.unlink(missing_ok=True)
        update_text(paths.STARTED, self.plan.study.name)
        for warning in self.plan.study.warnings:
            print(f"Warning: {warning}", file=sys.stderr)

    def finished(self) -> None:
        table = paths.table("table1", ".md")
        if self.plan and table.exists():
            print(f"\n{table.read_text(encoding='utf-8')}\nResults: {Path.cwd() / paths.RESULTS}")


def allocation(wildcards: Any, resources: Any) -> list[str]:
    """The stage's flags for the GPUs of each node, whether asked for as gpu=2 or gres=gpu:2."""
    gres = re.search(r"\bgpu(?::[^:,]+)?:(\d+)", str(resources.get("gres") or ""))
    gpus = gres[1] if gres else resources.get("gpu") or 0
    return ["--gpus", str(gpus), "--nodes", str(resources.get("nodes") or 1)]
