"""Makes an objective of a user's own `Method`. Its keyword arguments become keys of `pretrain`."""

from functools import partial
from inspect import Parameter, signature
from pkgutil import resolve_name
from typing import Any

from pydantic import create_model

from endostride.config.parts import Objective, lazily
from endostride.config.plugins import find_plugin
from endostride.errors import StudyError
from endostride.objectives.clip_settings import ClipTraining, StepTraining, misfit


def _method_named(name: str) -> Any:
    """Returns the class "my_module:Thing", and checks that it is a `Method`."""
    method = find_plugin(name)
    if not (isinstance(method, type) and issubclass(method, resolve_name("endostride:Method"))):
        raise StudyError(f"{name} is no endostride.Method. Derive it from that.")
    if method.takes not in ("clip", "image"):  # type: ignore[attr-defined]
        raise StudyError(f'{name}.takes must be "clip" or "image".')
    return method


def own_arguments(name: str) -> dict[str, Parameter]:
    """Returns the keyword arguments of a user's `Method`, which follow its encoder."""
    parameters = signature(_method_named(name)).parameters.values()
    after_encoder = list(parameters)[1:]
    named = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return {argument.name: argument for argument in after_encoder if argument.kind in named}


def objective_of(name: str) -> Objective:
    """Returns the objective that trains the `Method` "my_module:Thing"."""
    takes = _method_named(name).takes
    base = ClipTraining if takes == "clip" else StepTraining
    settings = _settings_class(base, own_arguments(name))
    build = partial(lazily(f"{__name__}.recipe:build"), name)
    _, _, title = name.partition(":")
    if takes == "image":
        return Objective(title, settings, build, takes="image")
    return Objective(title, settings, build, check=misfit)


def _settings_class(base: type[StepTraining], arguments: dict[str, Parameter]) -> Any:
    """Returns a subclass of `base` with a field for each of a method's own arguments."""
    fields: dict[str, Any] = {}
    for key, argument in arguments.items():
        # To pydantic, an ellipsis means that the field is required.
        default = ... if argument.default is Parameter.empty else argument.default
        annotation: Any
        if key in base.model_fields:  # It may want to know the steps, say.
            annotation = base.model_fields[key].rebuild_annotation()
        elif isinstance(default, float | bool):
            # YAML reads 1e-3 as text, so a number has to be asked for.
            annotation = type(default)
        else:
            annotation = Any
        fields[key] = (annotation, default)
    return create_model("MethodSettings", __base__=base, **fields)
