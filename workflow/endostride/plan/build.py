"""From settings to every job of a study."""

from collections.abc import Sequence
from pathlib import Path

from endostride.config.schema import Config
from endostride.plan.identity import digest
from endostride.plan.jobs import ReportJob, Study
from endostride.plan.msn import plan_msn_study
from endostride.plan.stride import plan_stride_study
from endostride.plan.study import Plan

__all__ = ["Plan", "build_plan", "report_job"]


def build_plan(config: Config, study: str = "stride") -> Plan:
    """Reads the listings of the data sets, and writes nothing under results."""
    return plan_stride_study(config) if study == "stride" else plan_msn_study(config)


def report_job(page: Path, studies: Sequence[Study]) -> ReportJob:
    files = {study.rule: study.file for study in studies}
    return ReportJob(
        rule="report", name=digest("study", studies=files, page=page), studies=files, page=page
    )
