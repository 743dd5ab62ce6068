"""From clip, pretrain and sweep to the arms of a study."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from endostride.config.mistakes import validated
from endostride.config.parts import OBJECTIVES, Objective, is_plugin, objective_named
from endostride.config.schema import Arm, ClipSettings
from endostride.errors import StudyError, suggest

MOST_ARMS = 50


def read_sweep(raw: Any, pretrains: bool) -> dict[str, tuple[Any, ...]]:
    """By dotted key. The keys may also be nested, as they are in the rest of the file."""
    if not isinstance(raw, Mapping):
        raise StudyError("sweep: write it as lines such as 'pretrain.mask_ratio: [0.75, 0.9]'.")
    sweep = {}
    for key, values in _dotted(raw):
        section, _, name = key.partition(".")
        if section not in ("pretrain", "clip") or not name:
            raise StudyError(
                f"sweep: '{key}' is no key of pretrain or clip, such as pretrain.mask_ratio. "
                "Strides and seeds have lists of their own."
            )
        if section == "pretrain" and not pretrains:
            raise StudyError(f"sweep: {key} has no effect, since pretrain is false. Remove one.")
        if not isinstance(values, list | tuple) or not values:
            raise StudyError(f"sweep.{key} is {values!r}: write a list of the values to try.")
        if key in sweep:
            raise StudyError(f"sweep has {key} twice. Join the two.")
        sweep[key] = tuple(values)
    if (count := math.prod(map(len, sweep.values()))) > MOST_ARMS:
        raise StudyError(f"sweep has {count:,} combinations, and at most {MOST_ARMS} are allowed.")
    return sweep


def _dotted(raw: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in raw.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def arms_of(
    clip: Mapping[str, Any],
    pretrain: Mapping[str, Any] | None,
    sweep: Mapping[str, tuple[Any, ...]],
    defaults: Mapping[str, Any],
) -> list[Arm]:
    """`pretrain` is what the study sets, and `defaults` that section of config.yaml."""
    arms: list[Arm] = []
    problems: list[str] = []
    known = {"objective"}
    for values in product(*sweep.values()):
        point = dict(zip(sweep, values, strict=True))
        sections = {"clip": dict(clip), "pretrain": dict(pretrain or {})}
        for key, value in point.items():
            sections[key.partition(".")[0]][key.partition(".")[2]] = value
        found: list[str] = []
        shape = validated(ClipSettings, sections["clip"], ("clip",), found)
        name, settings = None, {}
        if pretrain is not None:
            name, objective = _objective(
                sections["pretrain"].get("objective", defaults["objective"])
            )
            known |= objective.Settings.model_fields.keys()
            settings = settings_of(objective, sections["pretrain"], defaults, shape, found)
        problems += [f"with sweep's {_shown(point)}, {text}" if point else text for text in found]
        if found:
            continue
        used = {"clip": shape.model_dump(), "pretrain": {**settings, "objective": name}}
        coordinates = {
            key: _as_typed(value)
            for key, value in point.items()
            if key.partition(".")[2] in used[key.partition(".")[0]]
        }
        arm = Arm(coordinates=coordinates, clip=shape, objective=name, pretrain=settings)
        twin = next((a for a in arms if _same_work(a, arm)), None)
        if not twin:
            arms.append(arm)
        elif len(coordinates) == len(point):  # Else they differ in a key that this arm lacks.
            problems.append(f"sweep: {twin.label} and {arm.label} are the same. Remove one.")
    swept = [key.partition(".")[2] for key in sweep if key.startswith("pretrain.")]
    problems += [
        f"pretrain.{key} is not a setting. {suggest(str(key), sorted(known))}"
        for key in (*(pretrain or ()), *swept)
        if key not in known
    ]
    if problems:
        raise StudyError("\n".join(dict.fromkeys(problems)))
    return arms


def _objective(written: Any) -> tuple[str, Objective]:
    name = str(written).strip()
    name = name if is_plugin(name) else name.lower()
    if not is_plugin(name) and name not in OBJECTIVES:
        raise StudyError(
            f"pretrain.objective is {written!r}. {suggest(name, list(OBJECTIVES))} Your own is "
            'written "my_module:Thing".'
        )
    if (objective := objective_named(name)).takes != "clip":
        raise StudyError(
            f"pretrain.objective: {name} trains on single images, which have no stride. To compare "
            f"with it, add {name} to baselines."
        )
    return name, objective


def settings_of(
    objective: Objective,
    given: Mapping[str, Any],
    defaults: Mapping[str, Any],
    clip: ClipSettings | None,
    problems: list[str],
) -> dict[str, Any]:
    """Of the keys that are `given`, the objective takes those that it has."""
    fields = objective.Settings.model_fields
    raw = {key: defaults[key] for key in fields if key in defaults and fields[key].is_required()}
    raw |= {key: value for key, value in given.items() if key in fields}
    if not (settings := validated(objective.Settings, raw, ("pretrain",), problems)):
        return {}
    if clip and (reason := objective.check(settings, clip)):
        problems.append(f"{reason}.")
    return settings.model_dump(mode="json")


def _same_work(first: Arm, second: Arm) -> bool:
    return first.model_copy(update={"coordinates": second.coordinates}) == second


def _as_typed(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{' '.join(map(_as_typed, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)


def _shown(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={_as_typed(value)}" for key, value in point.items())
