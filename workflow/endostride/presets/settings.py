"""Turns the settings that every study has, such as `evaluate.probes`, into parts of a design.

A design says what a study trains, scores and compares. Low-shot probes learn from only a share of
the labelled training patients, and a draw is one random choice of those.
"""

from collections.abc import Collection

from endostride.config.parts import probe_named
from endostride.config.probes import LowShotSettings
from endostride.config.schema import Config
from endostride.study.design import ProbeSpec
from endostride.tasks.task import Subset


def probe_specs(config: Config, at_half: Collection[str] = ()) -> dict[str, ProbeSpec]:
    """Returns the title and the options of each probe in `evaluate.probes`, by its name.

    The probes that are named in `at_half` say yes from a probability of 0.5 on.
    """
    specs = {}
    for name, options in config.probes.items():
        title = config.report.shown(name)
        if title == name and name.lower() == options["kind"].lower():
            title = probe_named(options["kind"]).title
        specs[name] = ProbeSpec(title, options, decides_at_half=name in at_half)
    return specs


def shared_subsets(low_shot: LowShotSettings) -> tuple[tuple[Subset, ...], ...]:
    """Returns the draws of patients for `evaluate.low_shot`, grouped by the job that fits them.

    Each is a job of its own, so that another fraction or draw redoes nothing.
    """
    return tuple(
        (Subset(fraction, draw, "patient"),)
        for fraction in low_shot.shares
        for draw in range(low_shot.draws)
    )
