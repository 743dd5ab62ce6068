"""Has timm load its models: by name, from the hub, from a folder or from a file of weights.

A model is fetched once and stored in an encoder's folder. Its card is our record of how to build it
again. `source` is the name that `timm.create_model` gets, and `guesses` collects a sentence for the
user on whatever had to be assumed.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from endostride.config.sources import ImageModelOptions
from endostride.errors import StudyError
from endostride.formats.atomic import replacing
from endostride.formats.damage import reading
from endostride.formats.encoder import PUBLIC_MODEL, WEIGHTS, EncoderCard
from endostride.models.foreign import NOT_THE_ENCODER, require_fit
from endostride.models.hub import CONFIG, cached_folder, fetched_commit, hub_file, read_json
from endostride.models.pixels import sample_frames
from endostride.models.timm_weights import network_in

_HEADS = re.compile(r"(head|aux|classif|last_linear)\w*\.", re.IGNORECASE)
_ARGUMENTS_THAT_READ_FILES = re.compile("pretrained(?!_window)|checkpoint(?!ing)|cache")


def is_registered(name: str) -> bool:
    """Tells whether timm knows the architecture by this name, with no folder to describe it."""
    import timm

    name = name.removeprefix("timm/")
    return not re.search("[/:]", name) and timm.is_model(name)


def fetch_from_timm(
    options: ImageModelOptions, folder: Path, guesses: list[str]
) -> tuple[dict[str, Any], Tensor]:
    """Stores the model. Returns the facts for its card, and timm's features of `sample_frames`.

    `options.name` is a registered name, a folder, or a repository on the hub.
    """
    import timm

    name = options.name
    revision = options.revision
    config = None
    overlay = {}
    if is_registered(name) and not Path(name, CONFIG).exists():
        source = name.removeprefix("timm/")
        repository = timm.get_pretrained_cfg(source).hf_hub_id
        if revision:
            overlay = {"hf_hub_id": f"{repository}@{revision}"}
    else:
        repository = name
        config = hub_file(name, CONFIG, revision=revision)
        source = _folder_or_hub_source(name, revision)

    arguments = _arguments(source, config, options.size, options.arguments)
    if options.weights:
        model = _with_weights(source, arguments, options.weights, guesses)
    else:
        model = _loaded(source, arguments, name, pretrained_cfg_overlay=overlay)
    usual = timm.data.resolve_model_data_config(model)
    mean = options.mean or usual["mean"]
    std = options.std or usual["std"]
    if options.weights and not options.mean:
        guesses.append(
            f"timm's mean {mean} and SD {std} are assumed. If it was trained with others, give "
            "mean and std."
        )

    _store(model, config, folder)
    commit = None
    if repository and not options.weights:
        commit = fetched_commit(repository, revision)
    facts = {"kind": "timm", "mean": mean, "std": std, "revision": commit}
    return facts, _own_features(model, options.size, mean, std)


def _folder_or_hub_source(name: str, revision: str | None) -> str:
    """Returns the name by which timm finds a folder, or a repository on the hub."""
    if Path(name).is_dir():
        return f"local-dir:{name}"
    if revision:
        return f"hf-hub:{name}@{revision}"
    return f"hf-hub:{name}"


def _store(model: nn.Module, config: Path | None, folder: Path) -> None:
    """Writes the model's weights into `folder`, with a copy of its config file if it has one."""
    with replacing(folder / WEIGHTS) as temporary:
        save_model(model, str(temporary))
    if config:
        with replacing(folder / PUBLIC_MODEL / CONFIG) as temporary:
            shutil.copyfile(config, temporary)


def load_from_timm(card: EncoderCard, folder: Path) -> nn.Module:
    """Returns the model that `fetch_from_timm` stored in `folder`.

    The hub is asked only for a config file that is neither in the folder nor in the hub's cache.
    """
    import timm

    assert card.public_name and card.image_size
    source = card.public_name.removeprefix("timm/")
    config = stored_config(source, folder)
    if config:
        source = f"local-dir:{config.parent}"
    model = timm.create_model(source, **_arguments(source, config, card.image_size, card.arguments))
    with reading(folder / WEIGHTS, SafetensorError):
        load_model(model, folder / WEIGHTS)
    return model


def stored_config(name: str, folder: Path) -> Path | None:
    """Returns the file that describes the architecture, or None if timm knows it by name."""
    copy = folder / PUBLIC_MODEL / CONFIG
    if copy.exists():
        return copy
    scheme, _, place = name.partition(":")
    if not place:
        return None
    # A stored encoder need not have a copy. The file is then read where the model came from.
    if scheme == "local-dir":
        return hub_file(place, CONFIG)
    repository, _, revision = place.partition("@")
    cached = cached_folder(repository, revision or None)
    return hub_file(str(cached) if cached else repository, CONFIG, revision=revision or None)


def _arguments(
    source: str, config: Path | None, size: int, given: dict[str, Any] | None
) -> dict[str, Any]:
    """Returns the arguments with which timm builds the model at `size` and without a classifier."""
    import timm

    arguments = dict(given or {})
    if config:
        stated = read_json(config)
        saved_arguments = stated.get("model_args") or {}
        is_fixed = stated.get("pretrained_cfg", stated).get("fixed_input_size")
        is_fixed = is_fixed or "img_size" in saved_arguments
    else:
        saved_arguments = {}
        is_fixed = timm.get_pretrained_cfg(source).fixed_input_size
    # A card must not make timm read a file of the card's own choice.
    for key in sorted({*arguments, *saved_arguments}):
        if _ARGUMENTS_THAT_READ_FILES.search(key):
            raise StudyError(
                f"{source}: {key} cannot be one of its arguments. Name a file with weights."
            )
    if is_fixed:
        arguments["img_size"] = size
    return arguments | {"num_classes": 0}


def _with_weights(source: str, arguments: dict[str, Any], path: Path, guesses: list[str]) -> Any:
    """Returns the model with the weights in `path`, which timm loads as if they were published."""
    import timm

    weights = network_in(path, timm.create_model(source, **arguments), guesses)
    # With other classes than ours, it lets weights be missing, which are then named here.
    overlay = {"state_dict": weights, "source": None, "custom_load": False, "num_classes": 1}
    return _loaded(source, arguments, str(path), pretrained_cfg_overlay=overlay)


def _loaded(source: str, arguments: dict[str, Any], origin: str, **options: Any) -> Any:
    """Returns the model with its weights. Only a head may be left over, and nothing may be missing.

    `origin` is how an error message names the weights.
    """
    import timm

    with _reports_of_loading() as reports:
        try:
            model = timm.create_model(source, pretrained=True, **arguments, **options)
        except RuntimeError as error:
            if not reports:
                raise
            reason = " ".join(str(error).split())[:300]
            raise StudyError(
                f"{origin} does not fit the network: {reason}. Check its architecture, and give "
                "the size that it was trained at."
            ) from error
    report = reports.get(model)
    if report:
        left_over = [
            name
            for name in report.unexpected_keys
            if not (NOT_THE_ENCODER.match(name) or _HEADS.match(name))
        ]
        # The published weights of a registered name may hold parts that timm has no use for.
        is_published = origin.removeprefix("timm/") == source
        require_fit(origin, report.missing_keys, [] if is_published else left_over)
    return model.eval()


@contextmanager
def _reports_of_loading() -> Iterator[dict[nn.Module, Any]]:
    """Collects what `load_state_dict` finds missing or unexpected in the modules built meanwhile.

    timm only logs that, and goes on with random weights.
    """
    reports: dict[nn.Module, Any] = {}
    hooks = []

    def watch(parent: nn.Module, name: str, child: nn.Module) -> None:
        hooks.append(parent.register_load_state_dict_post_hook(reports.__setitem__))

    hooks.append(nn.modules.module.register_module_module_registration_hook(watch))
    try:
        yield reports
    finally:
        for hook in hooks:
            hook.remove()


@torch.no_grad()
def _own_features(model: nn.Module, size: int, mean: Any, std: Any) -> Tensor:
    """Returns the features [1, D] of `sample_frames`, through timm's own transform with no crop."""
    import timm
    from PIL import Image

    transform = timm.data.create_transform(size, mean=mean, std=std, crop_pct=1.0)
    picture = Image.fromarray(sample_frames(size)[0].permute(1, 2, 0).numpy())
    return model(transform(picture)[None])
