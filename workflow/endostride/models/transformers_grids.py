"""Finds and reads the grid of a model of transformers.

A network with stages returns its feature maps. For any other, the layout follows from its config
and its learnt tokens, and must account for every token that it gives. `pixels` are standardised
images [B, 3, H, W] or clips [B, T, 3, H, W].
"""

import inspect
from contextlib import ExitStack
from typing import Any

from torch import Tensor

from endostride.errors import NoGrid
from endostride.models.from_transformers import Pooled, channels_last
from endostride.models.grids import LAST_BLOCK, GridSource, TokenLayout, choose_map

_LEADING_TOKENS = ("cls_token", "class_embedding", "distillation_token", "register_tokens")
"""How the names of the learnt tokens end, which come before the patches."""
_NORMS_ONLY_ITS_CLASS_TOKEN = ("clip_vision_model", "chinese_clip_vision_model")
_BEFORE_MERGING = "output_hidden_states_before_downsampling"
"""Without this, each stage of a Swin reports its patches already merged for the next."""


def find_grid(network: Pooled, pixels: Tensor) -> GridSource:
    """Returns where the network's grid is, by running it on `pixels`."""
    maps, output = _feature_maps(network, pixels)
    last = output.last_hidden_state
    if maps and pixels.ndim == 4:
        index, origin = choose_map(maps, pixels.shape[-1])
        return GridSource(origin, _layout_of_last_stage(network, maps[-1], last), index)

    config = network.model.config
    if pixels.ndim == 5:
        layout, slices = _layout_of_clips(config, pixels)
    else:
        layout = _layout_of_patches(getattr(config, "patch_size", None), pixels)
        slices = 1
    count = _leading_tokens(network) + slices * layout.rows * layout.columns
    if last.shape[:-1] != (len(pixels), count):
        raise NoGrid(f"its tokens are not the {count} that its config implies")
    return GridSource(LAST_BLOCK, layout)


def features_and_grid(network: Pooled, source: GridSource, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the features [B, D], and the grids [B, rows, columns, D] from the same pass.

    Those are of the images, or of the clips' last frames.
    """
    if source.map_index is not None:
        maps, output = _feature_maps(network, pixels)
        return network.feature(output), maps[source.map_index].permute(0, 2, 3, 1)
    assert source.layout
    output = network.run(pixels)
    grids = source.layout.last_frame(output.last_hidden_state)
    if network.model.config.model_type in _NORMS_ONLY_ITS_CLASS_TOKEN:
        grids = network.model.post_layernorm(grids)
    return network.feature(output), grids


def _feature_maps(network: Pooled, pixels: Tensor) -> tuple[list[Tensor], Any]:
    """Returns the network's feature maps [B, D, rows, columns], if any, and its whole output."""
    with ExitStack() as hooks:
        if _merges_patches(network):
            # Only some of these models pass the option on to their encoder.
            hook = network.model.encoder.register_forward_pre_hook(
                lambda _, arguments, options: (arguments, options | {_BEFORE_MERGING: True}),
                with_kwargs=True,
            )
            hooks.enter_context(hook)
        output = network.run(pixels, output_hidden_states=True)
    states = output.get("reshaped_hidden_states") or output.get("hidden_states") or ()
    maps = [state for state in states if state.ndim == 4]
    if any(map(channels_last, maps)):
        maps = [state.permute(0, 3, 1, 2) for state in maps]
    return maps, output


def _merges_patches(network: Pooled) -> bool:
    """Tells whether the network's stages end by merging patches, as Swin's do."""
    encoder = getattr(network.model, "encoder", None)
    return encoder is not None and _BEFORE_MERGING in inspect.signature(encoder.forward).parameters


def _layout_of_last_stage(network: Pooled, last_map: Tensor, last: Tensor) -> TokenLayout | None:
    """Returns the layout of the `last` hidden state, or None if its order is not known."""
    if last.ndim == 4:
        rows, columns = last.shape[1:3] if channels_last(last) else last.shape[2:]
        return TokenLayout(rows, columns)
    rows, columns = last_map.shape[2:]
    if _merges_patches(network) and last.shape[1] == rows * columns:
        return TokenLayout(rows, columns)
    return None


def _layout_of_patches(patch: Any, pixels: Tensor) -> TokenLayout:
    """Returns the layout of one frame. `patch` is a config's side, or its height and width."""
    if not patch:
        raise NoGrid("it gives no feature maps, and its config states no patch size")
    height, width = (patch, patch) if isinstance(patch, int) else patch[-2:]
    return TokenLayout(pixels.shape[-2] // height, pixels.shape[-1] // width)


def _layout_of_clips(config: Any, pixels: Tensor) -> tuple[TokenLayout, int]:
    """Returns the layout of a video model's tokens, and how many it has along time."""
    frames = pixels.shape[1]
    if config.model_type == "timesformer":
        return _layout_of_patches(config.patch_size, pixels)._replace(step=frames), frames
    if config.model_type == "vivit":
        tubelet, *patch = config.tubelet_size
    elif config.model_type in ("videomae", "vjepa2"):
        tubelet = config.tubelet_size
        patch = config.patch_size
    else:
        raise NoGrid(f"the order of the tokens is not known for the model type {config.model_type}")
    if frames == 1:  # V-JEPA 2 repeats a single frame to fill a tubelet.
        frames = tubelet
    if frames % tubelet:
        raise NoGrid(f"it takes frames {tubelet} at a time, and so drops the last of {frames}")
    return _layout_of_patches(patch, pixels), frames // tubelet


def _leading_tokens(network: Pooled) -> int:
    """Returns how many class tokens and registers the network has."""
    return sum(
        parameter.shape[:-1].numel()
        for name, parameter in network.model.named_parameters()
        if name.endswith(_LEADING_TOKENS)
    )
