"""From settings to every job of a study."""

from endostride.config.schema import Config
from endostride.plan.data import Planning
from endostride.plan.msn import plan_msn_study
from endostride.plan.names import Names
from endostride.plan.stride import plan_stride_study
from endostride.plan.study import Plan

__all__ = ["STUDIES", "Plan", "build_plan"]
STUDIES = {"stride": plan_stride_study, "msn": plan_msn_study}


def build_plan(config: Config, study: str = "stride", names: Names | None = None) -> Plan:
    """Reads the listings of the data sets, and writes nothing under results.

    Plans that are to run together must share their `names`.
    """
    return STUDIES[study](Planning(config, names or Names()))
