"""What the Snakemake rules ask of the plan."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.settings.enums import RerunTrigger

from endostride.config.load import load_config, read_yaml
from endostride.errors import StudyError, raise_all
from endostride.formats.atomic import update_text
from endostride.plan import paths
from endostride.plan.build import Plan, build_plan, report_job
from endostride.plan.jobs import Job


class Binding:
    """Only the process that the user started reads the config and the data.

    A cluster job parses the Snakefile again when it starts, perhaps days later. There the rules
    are answered from the saved job files, so later edits cannot change what it computes.
    """

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._plans: dict[str, Plan] = {}
        self._jobs: dict[tuple[str, str], Job] = {}
        self._leads, self._saves = workflow.is_main_process, not workflow.output_settings.dryrun
        self._workflow = workflow
        self.studies: tuple[str, ...] = ()
        if self._leads:
            with _stopping_on_mistakes():
                files = workflow.overwrite_configfiles or ()
                for file in files:
                    read_yaml(Path(file))  # Snakemake has read it, but less strictly.
                self._config = load_config(config, files)
            self.studies = self._config.studies
        for study in self.studies:
            self._plan(study)

    def _plan(self, study: str) -> Plan:
        """A study that is not in `studies` is planned only if one of its files is asked for."""
        if study not in self._plans:
            with _stopping_on_mistakes():
                plan = self._plans[study] = build_plan(self._config, study)
                raise_all(plan.problems)
            self._jobs |= {(job.rule, job.name): job for job in plan.jobs}
            if self._saves:
                plan.save()
        return self._plans[study]

    def _job(self, rule: str, name: str) -> Job:
        if (rule, name) not in self._jobs:
            saved = json.loads(paths.job_file(rule, name).read_bytes())
            self._jobs[rule, name] = Job(**{key: saved[key] for key in Job.model_fields})
        return self._jobs[rule, name]

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        """Names stand for content, so the age of an input says nothing: all are ancient."""

        def files(wildcards: Any) -> list[str]:
            self._ignore_edited_rules_and_inputs()
            job = self._job(rule, wildcards.name)
            waiting = job.after if self._leads and not job.output.exists() else ()
            return [ancient(str(path)) for path in (*job.needs, *waiting)]

        return files

    def _ignore_edited_rules_and_inputs(self) -> None:
        """Neither is a reason to delete an output that is named after its content.

        A profile cannot promise this, since a module has none; and the settings exist only once
        the Snakefile has been parsed, so it is done when Snakemake first asks for an input.
        """
        settings = self._workflow.dag_settings
        settings.rerun_triggers = frozenset(settings.rerun_triggers) - {
            RerunTrigger.INPUT,
            RerunTrigger.CODE,
        }

    def file(self, rule: str) -> Callable[[Any], str]:
        return lambda wildcards: str(paths.job_file(rule, wildcards.name))

    def threads(self, rule: str) -> Callable[[Any], int]:
        return lambda wildcards: self._job(rule, wildcards.name).threads

    def gpus(self, rule: str) -> Callable[[Any], int]:
        return lambda wildcards: self._job(rule, wildcards.name).gpus

    def outputs(self, *rules: str, study: str | None = None) -> Callable[[Any], list[str]]:
        """Of one study, or else of those in `studies`."""

        def files(wildcards: Any) -> list[str]:
            plans = map(self._plan, [study] if study else self.studies)
            return [str(job.output) for plan in plans for rule in rules for job in plan.of(rule)]

        return files

    def finals(self, wildcards: Any) -> list[str]:
        return [str(path) for study in self.studies for path in paths.FINAL[study]]

    def study_file(self, study: str) -> Callable[[Any], str]:
        """Its name changes with the settings, which makes the final rules run again."""
        return lambda wildcards: str(self._plan(study).study.file)

    def stamp(self, study: str) -> Callable[[Any], list[str]]:
        """Does the same by its date, for a results folder that came without .snakemake."""

        def files(wildcards: Any) -> list[str]:
            self._plan(study)
            return [str(paths.planned(study))] * paths.planned(study).exists()

        return files

    def report_file(self, page: Path, *studies: str) -> Callable[[Any], str]:
        def file(wildcards: Any) -> str:
            job = report_job(page, [self._plan(study).study for study in studies or self.studies])
            if self._saves:
                update_text(job.file, job.model_dump_json())
            return str(job.file)

        return file

    def started(self) -> None:
        """Removes the tables of earlier settings, which would outlive a run that fails half-way."""
        for study, plan in self._plans.items():
            record = paths.started(study)
            if record.exists() and record.read_text() != plan.study.name:
                for path in (*paths.FINAL[study], *[paths.REPORT] * (study in self.studies)):
                    path.unlink(missing_ok=True)
            update_text(record, plan.study.name)
            for warning in plan.study.warnings:
                print(f"Warning: {warning}", file=sys.stderr)

    def finished(self) -> None:
        for table in (paths.HEADLINE[study] for study in self._plans):
            if table.exists():
                print(f"\n{table.read_text(encoding='utf-8')}\nResults: {table.parent.resolve()}")


@contextmanager
def _stopping_on_mistakes() -> Iterator[None]:
    """Snakemake would bury the message under a traceback."""
    try:
        yield
    except StudyError as error:
        print(f"endostride cannot start:\n{error}", file=sys.stderr)
        raise SystemExit(1) from None


def allocation(wildcards: Any, resources: Any) -> list[str]:
    """The stage's flags for the GPUs of each node, whether asked for as gpu=2 or gres=gpu:2."""
    gres = re.search(r"\bgpu(?::[^:,]+)?:(\d+)", str(resources.get("gres") or ""))
    gpus = gres[1] if gres else resources.get("gpu") or 0
    return ["--gpus", str(gpus), "--nodes", str(resources.get("nodes") or 1)]
