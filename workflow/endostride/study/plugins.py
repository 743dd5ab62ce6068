"""Finds what the results of a user's own code depend on, and so what goes into their names.

A plug-in is a user's encoder, objective, probe or metric, named as "my_module:Thing". An identity
is the hash in the name of a result. An encoder's card is the JSON file that describes it.

An identity is first a hash of the plug-in's own files alone. The first content to use it keeps it,
and any other gets one that also covers its weights and its other files (`Names.owns`).
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from weakref import WeakKeyDictionary

from endostride.config.parts import is_plugin
from endostride.config.plugins import outside_files
from endostride.config.sources import PluginOptions
from endostride.errors import StudyError
from endostride.formats.encoder import CARD, EncoderCard, read_card
from endostride.jobs import paths
from endostride.jobs.identity import digest
from endostride.jobs.names import changed_since
from endostride.objectives.plugin import own_arguments
from endostride.study.builder import PlanBuilder
from endostride.study.planned_encoder import PlannedEncoder

_FOUND: WeakKeyDictionary[PlanBuilder, dict[str, dict[Path, str]]] = WeakKeyDictionary()


def watched_files(
    builder: PlanBuilder, name: str | None, arguments: Mapping[str, Any] | None = None
) -> dict[Path, str]:
    """Returns the checksums of the files that a plug-in depends on. Our own parts have none."""
    if not name or not is_plugin(name):
        return {}
    return builder.code(name) | _outside(builder, name, arguments or {})


def encoder_files(builder: PlanBuilder, encoder: PlannedEncoder) -> dict[Path, str]:
    """Returns the `watched_files` of an encoder, if it is a plug-in."""
    plugin = encoder.known.plugin if encoder.known else None
    return watched_files(builder, plugin.kind, plugin.arguments) if plugin else {}


def objective_files(
    builder: PlanBuilder, name: str, settings: Mapping[str, Any]
) -> dict[Path, str]:
    """Returns the `watched_files` of an objective, and those that its own arguments name."""
    if not is_plugin(name):
        return {}
    arguments = {key: settings[key] for key in own_arguments(name) if key in settings}
    return watched_files(builder, name, arguments)


def objective_identity(
    builder: PlanBuilder, name: str, settings: Mapping[str, Any], by_code: str
) -> str:
    """Returns the identity of an objective's encoders. `by_code` covers only its own files."""
    own = builder.code(name)
    files = objective_files(builder, name, settings)
    outside = {file: checksum for file, checksum in files.items() if file not in own}
    return covering(builder, by_code, outside, f"encoders/*-{by_code}/seed*")


def covering(builder: PlanBuilder, by_code: str, files: Mapping[Path, str], stored: str) -> str:
    """Returns an identity that covers `files` as well as what the hash `by_code` does.

    `stored` is a pattern, under results, for the folders that may have been made under `by_code`.
    """
    if not files:
        return by_code
    whole = digest("plug-in", 1, brief=by_code, content=list(files.values()))

    def objection() -> str | None:
        return changed_since(files, paths.RESULTS.glob(f"{stored}/*"))

    return by_code if builder.names.owns(f"plug-in {by_code}", whole, objection) else whole


def plugin_encoder(
    builder: PlanBuilder, label: str, options: PluginOptions, by_code: str
) -> tuple[str, EncoderCard]:
    """Returns the identity and the card of a user's encoder.

    `by_code` is a hash of its options and its own files. The identity also covers its weights and
    its other files.
    """
    weights = _weights(builder, label)
    outside = _outside(builder, options.kind, options.arguments)
    whole = digest("baseline", brief=by_code, content=list(outside.values()), weights=weights)

    def objection() -> str | None:
        cards = list(paths.RESULTS.glob(f"baselines/*-{by_code}/{CARD}"))
        for card in cards:
            if weights and not _had_these_weights(card.parent, options, weights):
                return (
                    f"{card.parent} was not always the network that {options.kind} now builds: it "
                    "has random layers, or its weights have changed. What rests on it is redone."
                )
        return changed_since(outside, cards)

    is_first = builder.names.owns(f"plug-in {by_code}", whole, objection)
    card = EncoderCard(kind="plugin", plugin=options, plugin_weights=weights)
    identity = by_code if is_first else whole
    return identity, card


def _built_checksum(options: PluginOptions, seed: int = 0) -> str:
    """Builds a plug-in encoder under `seed`, and returns the checksum of its weights."""
    # By name, since planning needs torch for nothing else.
    return resolve_name("endostride.models.plugin_network:built_checksum")(options, seed)


@lru_cache(maxsize=16)
def _weights(builder: PlanBuilder, label: str) -> str | None:
    """Returns the checksum of a plug-in encoder's weights, or None if it cannot be built here."""
    options = builder.config.encoders[label]
    assert isinstance(options, PluginOptions)
    try:
        weights = _built_checksum(options)
    except StudyError as error:
        builder.problems.append(f"encoders.{label}: {error}")
        return None
    except Exception as error:  # It may need the GPU that only its job has.
        builder.names.notices.append(
            f"encoders.{label} cannot be built on this machine ({type(error).__name__}: {error}). "
            "Its jobs will try again. Its weights are watched only if an argument names their file."
        )
        return None
    again = builder.names.reading(f"weights of {label}", weights, lambda: _built_checksum(options))
    if again != weights:
        builder.problems.append(
            f"encoders.{label}: {options.kind} has other weights each time it is built. Draw them "
            "on the CPU with torch's or NumPy's global generator, or give your generator a seed."
        )
    return weights


def _had_these_weights(folder: Path, options: PluginOptions, weights: str) -> bool:
    """Tells whether the plug-in encoder that is stored in `folder` had the checksum `weights`."""
    with suppress(StudyError):
        if recorded := read_card(folder).plugin_weights:
            return recorded == weights
    # It was built without a seed, which did no harm only if the seed makes no difference.
    return _built_checksum(options, seed=1) == weights


def _outside(builder: PlanBuilder, name: str, arguments: Mapping[str, Any]) -> dict[Path, str]:
    """Returns the checksums of the files that a plug-in depends on besides its own.

    They are looked for once in each plan.
    """
    found = _FOUND.setdefault(builder, {})
    key = f"{name} {arguments}"
    if key not in found:
        files = outside_files(name, arguments)
        found[key] = {file: builder.names.checksum(file) for file in files}
    return found[key]
