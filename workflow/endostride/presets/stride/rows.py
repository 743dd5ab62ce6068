"""Names the rows of the main study's tables. A row is an encoder, over all seeds and folds.

An `Address` holds a row's name, its pre-training stride and its arm. An arm is one combination of
the values under `sweep`, which are its `coordinates`. An own row is one that the study pre-trains.
"""

from endostride.config.parts import objective_named
from endostride.config.schema import Arm, Config
from endostride.config.sources import MADE_BY_THE_STUDY
from endostride.jobs.records import Stride
from endostride.study.address import Address

_SHAPING_THE_UNTRAINED = ("pretrain.model", "pretrain.tubelet")
"""The settings that change the architecture of the untrained baseline."""


def own_row(arm: Arm, stride: Stride | None) -> Address:
    """Returns the row that an arm pre-trains at `stride`. An objective on images ignores that."""
    assert arm.objective
    if arm.takes_images:
        return Address(arm.objective, arm=arm.label)
    return Address(arm.objective, str(stride), arm.label)


def own_rows(config: Config, arm: Arm) -> dict[Address, Stride | None]:
    """Returns the rows that an arm pre-trains, each with its stride if it has one."""
    if not arm.objective:
        return {}
    if arm.takes_images:
        return {own_row(arm, None): None}
    return {own_row(arm, stride): stride for stride in config.training_strides}


def start_of(config: Config, arm: Arm) -> str | None:
    """Returns the entry of `encoders` that an arm goes on from, if that can be a row."""
    start = arm.pretrain.get("start")
    if not start or config.encoders[start].kind in MADE_BY_THE_STUDY:
        return None
    # The own rows already have the name of their objective.
    return None if any(start == other.objective for other in config.arms) else start


def baselines_of(config: Config, arm: Arm) -> list[str]:
    """Returns the encoders that an arm is compared with. Its start need not be listed."""
    start = start_of(config, arm)
    if start and start not in config.baselines:
        return [start, *config.baselines]
    return list(config.baselines)


def baseline_row(config: Config, label: str, arm: Arm) -> Address:
    """Returns a baseline's row in an arm.

    Arms share that row, unless they differ in the clips or in the untrained baseline's network.
    """
    shaping: list[str] = []
    if config.encoders[label].kind == "untrained":
        shaping += _SHAPING_THE_UNTRAINED
        objectives = (objective_named(other.objective) for other in config.arms if other.objective)
        if len({(objective.takes, objective.family) for objective in objectives}) > 1:
            shaping.append("pretrain.objective")
    kept = {
        key: value
        for key, value in arm.coordinates.items()
        if key.startswith("clip.") or key in shaping
    }
    return Address(label, arm=arm.model_copy(update={"coordinates": kept}).label)
