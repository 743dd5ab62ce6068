"""Turns the sections clip, pretrain and sweep into the arms of a study.

`sweep` lists values to try for keys of the other two sections. A point is one combination of those
values, and an arm is the checked settings at one point. An objective is a way to pre-train.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Annotated, Any

from endostride.config.base import (
    AT_MOST_FIFTY,
    AnyCase,
    Distinct,
    Names,
    NullIsEmpty,
    Record,
    Spacing,
)
from endostride.config.continuing import DEFAULTS_WITH_A_START
from endostride.config.mistakes import validated
from endostride.config.parts import OBJECTIVES, Objective, is_plugin, objective_named
from endostride.config.schema import Arm, ClipSettings, Unusable
from endostride.errors import StudyError, suggest

MOST_ARMS = 50


def read_sweep(raw: Any, pretrains: bool) -> dict[str, tuple[Any, ...]]:
    """Returns the values to try, by dotted key such as "pretrain.mask_ratio".

    In `raw`, the keys may also be nested, as they are in the rest of the file.
    """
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
    count = math.prod(map(len, sweep.values()))
    if count > MOST_ARMS:
        raise StudyError(f"sweep has {count:,} combinations, and at most {MOST_ARMS} are allowed.")
    return sweep


def _dotted(raw: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value of a nested mapping, with the keys that lead to it joined by dots."""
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
    """Returns an arm for each combination of the values in `sweep`.

    `pretrain` is what the study sets, or None if it trains nothing. `defaults` is config.yaml.
    """
    arms: list[Arm] = []
    problems: list[str] = []
    known_keys = {"objective"}
    for values in product(*sweep.values()):
        point = dict(zip(sweep, values, strict=True))
        sections = {"clip": dict(clip), "pretrain": dict(pretrain or {})}
        for dotted, value in point.items():
            section, _, key = dotted.partition(".")
            sections[section][key] = value
        name = None
        if pretrain is not None:
            written = sections["pretrain"].get("objective", defaults["pretrain"]["objective"])
            name = _objective_name(written)
            known_keys |= _keys_of(objective_named(name))

        found: list[str] = []
        arm = _arm(name, sections, point, defaults, found)
        prefix = f"with sweep's {_shown(point)}, " if point else ""
        problems += [prefix + problem for problem in found]
        if not arm:
            continue
        twin = next((other for other in arms if _same_work(other, arm)), None)
        if not twin:
            arms.append(arm)
        elif len(arm.coordinates) == len(point):  # Else they differ in a key that this arm lacks.
            problems.append(f"sweep: {twin.label} and {arm.label} are the same. Remove one.")

    problems += _unknown_keys(pretrain or {}, sweep, known_keys)
    if problems:
        raise StudyError("\n".join(dict.fromkeys(problems)))
    return arms


def _unknown_keys(pretrain: Iterable[str], sweep: Iterable[str], known: set[str]) -> list[str]:
    """Returns a message for each key of pretrain, set or swept, that no arm's objective has."""
    swept = [key.removeprefix("pretrain.") for key in sweep if key.startswith("pretrain.")]
    return [
        f"pretrain.{key} is not a setting. {suggest(str(key), sorted(known))}"
        for key in (*pretrain, *swept)
        if key not in known
    ]


class _Spacing(Record):
    """Checks `pretrain.every`, which is not among an objective's own settings."""

    every: Spacing


class _Material(Record):
    """Checks what any objective is trained on, which is not among its own settings."""

    datasets: Annotated[Names, AT_MOST_FIFTY] = ()
    skip: Annotated[tuple[Annotated[Unusable, AnyCase], ...], NullIsEmpty, Distinct] = ()


def _arm(
    name: str | None,
    sections: Mapping[str, Mapping[str, Any]],
    point: Mapping[str, Any],
    defaults: Mapping[str, Any],
    problems: list[str],
) -> Arm | None:
    """Returns the arm at one `point` of the sweep; or None, after adding to `problems`."""
    clip = validated(ClipSettings, sections["clip"], ("clip",), problems)
    used = {f"clip.{key}" for key in ClipSettings.model_fields}
    fields: dict[str, Any] = {"pretrain": {}}
    if name:
        objective = objective_named(name)
        given = sections["pretrain"]
        if given.get("start"):
            given = {**DEFAULTS_WITH_A_START.get(name, {}), **given}
        used |= {f"pretrain.{key}" for key in ("objective", *_keys_of(objective))}
        fields["pretrain"] = settings_of(objective, given, defaults, clip, problems)
        fields["takes_images"] = objective.takes == "image"
        chosen = {key: given[key] for key in _Material.model_fields if key in given}
        if material := validated(_Material, chosen, ("pretrain",), problems):
            fields |= {"datasets": material.datasets, "skip": sorted(material.skip)}
        if objective.every:
            written = {"every": given.get("every", objective.every)}
            if spacing := validated(_Spacing, written, ("pretrain",), problems):
                fields["every"] = spacing.every
    if problems:
        return None
    coordinates = {key: _as_typed(value) for key, value in point.items() if key in used}
    return Arm(coordinates=coordinates, clip=clip, objective=name, **fields)


def _keys_of(objective: Objective) -> set[str]:
    """Returns the keys of pretrain that the objective takes."""
    keys = {*objective.Settings.model_fields, *_Material.model_fields}
    if objective.every:
        keys.add("every")
    return keys


def _objective_name(written: Any) -> str:
    """Returns the name that the user wrote, as `objective_named` takes it."""
    name = str(written).strip()
    if is_plugin(name):
        return name
    if name.lower() not in OBJECTIVES:
        raise StudyError(
            f"pretrain.objective is {written!r}. {suggest(name.lower(), list(OBJECTIVES))} Your "
            'own is written "my_module:Thing".'
        )
    return name.lower()


def settings_of(
    objective: Objective,
    given: Mapping[str, Any],
    defaults: Mapping[str, Any],
    clip: ClipSettings | None,
    problems: list[str],
) -> dict[str, Any]:
    """Returns the objective's checked settings. Of the `given` keys, it takes those that it has.

    `defaults` is config.yaml. What is wrong is added to `problems`.
    """
    usual = defaults
    for section in objective.defaults:
        usual = usual[section]
    fields = objective.Settings.model_fields
    raw = {key: usual[key] for key in fields if key in usual and fields[key].is_required()}
    raw |= {key: value for key, value in given.items() if key in fields}
    settings = validated(objective.Settings, raw, ("pretrain",), problems)
    if not settings:
        return {}
    reason = objective.check(settings, clip) if clip else None
    if reason:
        problems.append(f"{reason}.")
    return settings.model_dump(mode="json")


def _same_work(first: Arm, second: Arm) -> bool:
    """Tells whether two arms differ in nothing but their coordinates."""
    return first.model_copy(update={"coordinates": second.coordinates}) == second


def _as_typed(value: Any) -> str:
    """Returns a value in YAML's spelling, with spaces between the items of a list."""
    if isinstance(value, list | tuple):
        return f"[{' '.join(map(_as_typed, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)


def _shown(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={_as_typed(value)}" for key, value in point.items())
