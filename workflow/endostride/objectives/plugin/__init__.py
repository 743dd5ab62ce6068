"""A user's own objective. Its keyword arguments become keys of `pretrain`."""

from functools import partial
from inspect import Parameter, signature
from pkgutil import resolve_name
from typing import Any

from pydantic import create_model

from endostride.config.parts import Objective, lazily
from endostride.config.plugins import find_plugin
from endostride.errors import StudyError
from endostride.objectives.clip_settings import ClipTraining, misfit


def own_arguments(name: str) -> dict[str, Parameter]:
    method = find_plugin(name)
    if not (isinstance(method, type) and issubclass(method, resolve_name("endostride:Method"))):
        raise StudyError(f"{name} is no endostride.Method. Derive it from that.")
    named = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return {p.name: p for p in list(signature(method).parameters.values())[1:] if p.kind in named}


def objective_of(name: str) -> Objective:
    fields: dict[str, Any] = {}
    for key, argument in own_arguments(name).items():
        default = ... if argument.default is Parameter.empty else argument.default
        if key in ClipTraining.model_fields:  # It may want to know the steps, say.
            usual = ClipTraining.model_fields[key]
            fields[key] = (usual.rebuild_annotation(), default)
        else:
            # YAML reads 1e-3 as text, so a number has to be asked for.
            fields[key] = (type(default) if isinstance(default, float | bool) else Any, default)
    settings = create_model("MethodSettings", __base__=ClipTraining, **fields)
    build = partial(lazily(f"{__name__}.recipe:build"), name)
    return Objective(name.partition(":")[2], settings, build, check=misfit)
