"""Plans the encoders that a study does not train: public weights, local files and plug-ins.

A plug-in is the user's own code. A saved encoder is a folder that this workflow wrote, and its card
is the JSON file in it that describes it. `label` is an encoder's key in the setting `encoders`. Its
identity is the hash in its folder's name, which changes when the encoder does. A `brief` hash is a
quick one that may miss a change, such as one of only samples of a large file.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from endostride.config.plugins import plugin_files
from endostride.config.schema import Config
from endostride.config.sources import (
    MADE_BY_THE_STUDY,
    CheckpointOptions,
    ImageModelOptions,
    PluginOptions,
    SavedOptions,
)
from endostride.datasets.fingerprints import SAMPLED_BYTES, sampled_file
from endostride.errors import StudyError, listed
from endostride.formats.encoder import (
    CARD,
    HISTORY,
    WEIGHTS,
    EncoderCard,
    read_card,
)
from endostride.formats.weights import CHECKSUMS, unsound_files
from endostride.jobs import paths
from endostride.jobs.identity import digest, picked, slug
from endostride.jobs.names import Names, changed_since
from endostride.jobs.records import BaselineJob
from endostride.study.builder import PlanBuilder
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.plugins import plugin_encoder
from endostride.study.stated_facts import with_stated_facts
from endostride.upgrade.misimports import unless_misread

_USUAL_SIZE = 224
"""The side of the frames, in pixels, where neither the options nor a card say."""


def ready_made(builder: PlanBuilder, label: str, seed: int | None = None) -> PlannedEncoder:
    """Plans an encoder that this study does not train.

    `seed` matters only for a saved folder that holds seed0, seed1 and so on.
    """
    options = builder.config.encoders[label]
    if isinstance(options, SavedOptions):
        if seed is None or (options.path / CARD).exists():
            return _saved(label, options.path, builder.names)
        return _saved_under_seed(label, options.path, seed, builder.names)

    card = None
    if isinstance(options, PluginOptions):
        by_code = _identity_of_code(options, builder.names)
        identity, card = plugin_encoder(builder, label, options, by_code)
    elif isinstance(options, CheckpointOptions | ImageModelOptions):
        identity = _identity_of_weights(label, options, builder.names)
        identity = unless_misread(identity, options, builder.names)
    else:
        identity = digest("baseline", options=options)
        if options.kind == "colour":
            card = EncoderCard(kind="colour")
    name = f"{slug(label)}-{identity}"
    encoder = prepared(builder.config, label, name, card, light=options.kind == "colour")
    return with_stated_facts(builder.config, builder.names, replace(encoder, is_ready_made=True))


def _identity_of_code(options: PluginOptions, names: Names) -> str:
    """Returns a hash of a plug-in's options and of its own files."""
    module, package = plugin_files(options.kind)
    of_module = digest("baseline", options=options, code=names.checksum(module)[:20])
    return of_module if package == [module] else _by_whole_content(of_module, package, names)


def _identity_of_weights(
    label: str, options: CheckpointOptions | ImageModelOptions, names: Names
) -> str:
    """Returns a hash of local weights by their content, and of public ones by their name."""
    if isinstance(options, CheckpointOptions):
        shape = picked(options, "kind", "heads", "frames") | {"size": options.size or _USUAL_SIZE}
        return _local_weights(label, options.path, shape, options, names)
    if options.weights:
        shape = picked(options, "kind", "size", "name")
        return _local_weights(label, options.weights, shape, options, names)
    if Path(options.name).is_dir():
        shape = picked(options, "kind", "size")
        return _local_weights(label, Path(options.name), shape, options, names)
    identity = digest("baseline", options=options, revision=options.revision)
    folder = Path(options.without_source_prefix.name)
    return _by_whole_content(identity, _files_in(folder), names) if folder.is_dir() else identity


def _local_weights(
    label: str,
    path: Path,
    shape: dict[str, Any],
    options: CheckpointOptions | ImageModelOptions,
    names: Names,
) -> str:
    """Returns a hash of the weights at `path`, and of the options that shape their network."""
    if not path.exists():
        raise StudyError(f"encoders.{label}: {path} is missing. Place the weights there.")
    optional = {"mean", "std", "arguments", "pooled", "frames"} - shape.keys()
    shape |= options.model_dump(include=optional, exclude_none=True)
    files = _files_in(path) if path.is_dir() else [path]
    brief = digest("baseline", options=shape | {"content": list(map(sampled_file, files))})
    partly_read = [file for file in files if file.stat().st_size > SAMPLED_BYTES]
    # A size that is given is applied to an image model, whose own size is the default.
    resized = options.size if isinstance(options, CheckpointOptions) else None
    return _by_whole_content(brief, partly_read, names, resized)


def _files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file())


def _by_whole_content(
    brief: str,
    files: Sequence[Path],
    names: Names,
    size: int | None = None,
) -> str:
    """Returns an identity that covers every byte of `files`, and `size`, as `brief` does not.

    The first content to use `brief` keeps that as its identity.
    """
    whole = digest("baseline", brief=brief, content=list(map(names.checksum, files)), size=size)

    def objection() -> str | None:
        return changed_since(files, paths.RESULTS.glob(f"baselines/*-{brief}/{CARD}"))

    return brief if names.owns(brief, whole, objection) else whole


def prepared(
    config: Config, label: str, name: str, card: EncoderCard | None, light: bool
) -> PlannedEncoder:
    """Plans the job that puts an encoder into results/baselines, under `name`.

    `card` is given where there are no weights to fetch. A `light` encoder runs on one core.
    """
    options = config.encoders[label]
    file = None
    size = None
    if isinstance(options, CheckpointOptions | ImageModelOptions):
        file = options.path if isinstance(options, CheckpointOptions) else options.weights
        size = options.size or _USUAL_SIZE
    inputs = {"weights": [file] if file else []}
    job = BaselineJob(rule="prepare_baseline", name=name, inputs=inputs, options=options, card=card)
    return PlannedEncoder(label, name, job.output.parent, (job,), card, light, size=size)


def size_of(builder: PlanBuilder, label: str, seed: int | None = None) -> int | None:
    """Returns the side of the frames that the encoder `label` takes, in pixels. None: any."""
    options = builder.config.encoders[label]
    if options.kind in MADE_BY_THE_STUDY:
        return None
    encoder = ready_made(builder, label, seed)
    return getattr(options, "size", None) or encoder.size


def _saved(label: str, folder: Path, names: Names) -> PlannedEncoder:
    """Returns the encoder in a folder that this workflow wrote. It is used where it lies."""
    if not (folder / CARD).exists():
        raise StudyError(
            f"encoders.{label}: {folder} has no {CARD}. Give a folder such as .../seed0."
        )
    card = read_card(folder)
    if card.plugin:
        raise StudyError(
            f"encoders.{label}: {folder} would run the code {card.plugin.kind}. If you trust it, "
            f'name it yourself, as kind: "{card.plugin.kind}" with its options.'
        )
    if unsound := [file for file in unsound_files(folder) if file.name != HISTORY]:
        raise StudyError(
            f"encoders.{label}: {unsound[0]} is missing, or differs from its checksum. Restore it; "
            f"or, if you changed it on purpose, delete {folder / CHECKSUMS}."
        )
    weights = folder / WEIGHTS
    if weights.exists():
        brief = digest("baseline", content=sampled_file(weights))
        identity = _by_whole_content(brief, [weights], names)
    else:  # The card's own few facts are all that there is to it.
        identity = digest("baseline", content=card.model_dump(exclude_defaults=True))
    size = card.architecture.size if card.architecture else card.image_size
    return PlannedEncoder(
        label=label,
        name=f"{slug(label)}-{identity}",
        folder=folder,
        jobs=(),
        known=card,
        light=False,
        size=size,
        is_ready_made=True,
        has_one_seed=card.seed is not None,
    )


def _saved_under_seed(label: str, parent: Path, seed: int, names: Names) -> PlannedEncoder:
    """Returns one seed's encoder from a folder that holds seed0, seed1 and so on."""
    present = sorted(card.parent.name for card in parent.glob(f"seed*/{CARD}"))
    if not present:
        return _saved(label, parent, names)  # It says what is missing.
    if f"seed{seed}" not in present:
        raise StudyError(
            f"encoders.{label}: {parent} holds {listed(present)}, and the study also has the seed "
            f"{seed}. Set seeds to those that are there, or name one of these folders."
        )
    encoder = _saved(label, parent / f"seed{seed}", names)
    return replace(encoder, seed=seed, has_one_seed=False)
