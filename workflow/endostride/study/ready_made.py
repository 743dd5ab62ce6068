"""Encoders that a study does not train: public weights, the user's own files, and plug-ins."""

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
from endostride.jobs.names import Names
from endostride.jobs.records import BaselineJob
from endostride.study.builder import PlanBuilder
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.plugins import plugin_encoder
from endostride.study.stated_facts import with_stated_facts
from endostride.upgrade.misimports import unless_misread


def ready_made(builder: PlanBuilder, label: str, seed: int | None = None) -> PlannedEncoder:
    """Plans an encoder that this study does not train.

    `seed` matters only for a saved folder that holds seed0, seed1 and so on.
    """
    config, names = builder.config, builder.names
    options, card = config.encoders[label], None
    if isinstance(options, SavedOptions):
        if seed is None or (options.path / CARD).exists():
            return _saved(label, options.path, names)
        return _saved_under_seed(label, options.path, seed, names)
    if isinstance(options, PluginOptions):
        module, package = plugin_files(options.kind)
        brief = digest("baseline", options=options, code=names.checksum(module)[:20])
        by_code = _by_whole_content(brief, package, names) if package != [module] else brief
        identity, card = plugin_encoder(builder, label, options, by_code)
    elif isinstance(options, CheckpointOptions):
        shape = picked(options, "kind", "heads", "frames") | {"size": options.size or 224}
        identity = _local_weights(label, options.path, shape, options, names)
    elif isinstance(options, ImageModelOptions) and (
        options.weights or Path(options.name).is_dir()
    ):
        shape = picked(options, "kind", "size", *(["name"] if options.weights else []))
        identity = _local_weights(
            label, options.weights or Path(options.name), shape, options, names
        )
    elif isinstance(options, ImageModelOptions):
        identity = digest("baseline", options=options, revision=options.revision)
        if (folder := Path(options.without_source_prefix.name)).is_dir():
            identity = _by_whole_content(identity, _files_in(folder), names)
    else:
        identity = digest("baseline", options=options)
        card = EncoderCard(kind="colour") if options.kind == "colour" else None
    if isinstance(options, CheckpointOptions | ImageModelOptions):
        identity = unless_misread(identity, options, names)
    encoder = prepared(config, label, f"{slug(label)}-{identity}", card, options.kind == "colour")
    return with_stated_facts(config, replace(encoder, is_ready_made=True))


def _local_weights(
    label: str,
    path: Path,
    shape: dict[str, Any],
    options: CheckpointOptions | ImageModelOptions,
    names: Names,
) -> str:
    if not path.exists():
        raise StudyError(f"encoders.{label}: {path} is missing. Place the weights there.")
    later = {"mean", "std", "arguments", "pooled", *(["frames"] if "frames" not in shape else [])}
    shape |= options.model_dump(include=later, exclude_none=True)
    files = _files_in(path) if path.is_dir() else [path]
    brief = digest("baseline", options=shape | {"content": list(map(sampled_file, files))})
    partly_read = [file for file in files if file.stat().st_size > SAMPLED_BYTES]
    # A size that is given is applied to an image model, whose own size is the default.
    resized = (isinstance(options, CheckpointOptions) and options.size) or None
    return _by_whole_content(brief, partly_read, names, resized)


def _files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file())


def _by_whole_content(
    brief: str,
    files: Sequence[Path],
    names: Names,
    size: int | None = None,
) -> str:
    """`brief` is a hash that does not cover every byte of `files`, nor `size`."""
    whole = digest("baseline", brief=brief, content=list(map(names.checksum, files)), size=size)

    def objection() -> str | None:
        for card in paths.RESULTS.glob(f"baselines/*-{brief}/{CARD}"):
            for file in files:
                if file.stat().st_mtime > card.stat().st_mtime:
                    return f"{file} is newer than {card.parent}, so what rests on it is redone."
        return None

    return brief if names.owns(brief, whole, objection) else whole


def prepared(
    config: Config, label: str, name: str, card: EncoderCard | None, light: bool
) -> PlannedEncoder:
    options = config.encoders[label]
    file = (
        options.path
        if isinstance(options, CheckpointOptions)
        else getattr(options, "weights", None)
    )
    inputs = {"weights": [file] if isinstance(file, Path) else []}
    job = BaselineJob(rule="prepare_baseline", name=name, inputs=inputs, options=options, card=card)
    size = (
        options.size or 224 if isinstance(options, ImageModelOptions | CheckpointOptions) else None
    )
    return PlannedEncoder(label, name, job.output.parent, (job,), card, light, size=size)


def size_of(builder: PlanBuilder, label: str, seed: int | None = None) -> int | None:
    """Returns the side of the frames that such an encoder takes, in pixels. None: any."""
    options = builder.config.encoders[label]
    if options.kind in MADE_BY_THE_STUDY:
        return None
    encoder = ready_made(builder, label, seed)
    return getattr(options, "size", None) or encoder.size


def _saved(label: str, folder: Path, names: Names) -> PlannedEncoder:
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
    if (weights := folder / WEIGHTS).exists():
        brief = digest("baseline", content=sampled_file(weights))
        identity = _by_whole_content(brief, [weights], names)
    else:  # The card's own few facts are all that there is to it.
        identity = digest("baseline", content=card.model_dump(exclude_defaults=True))
    size = card.architecture.size if card.architecture else card.image_size
    name, has_one_seed = f"{slug(label)}-{identity}", card.seed is not None
    return PlannedEncoder(
        label,
        name,
        folder,
        (),
        card,
        light=False,
        size=size,
        is_ready_made=True,
        has_one_seed=has_one_seed,
    )


def _saved_under_seed(label: str, parent: Path, seed: int, names: Names) -> PlannedEncoder:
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
