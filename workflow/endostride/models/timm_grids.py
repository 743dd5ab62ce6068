"""Finds and reads the grid of a model of timm. timm itself lays out its features as maps."""

from typing import Any

from torch import Tensor

from endostride.errors import NoGrid
from endostride.models.grids import LAST_BLOCK, GridSource, TokenLayout, choose_map

_AS_MAPS = {"output_fmt": "NCHW", "intermediates_only": True}


def find_grid(model: Any, images: Tensor) -> GridSource:
    """Returns where the model's grid is, by running it on standardised images [B, 3, H, W]."""
    if not hasattr(model, "forward_intermediates"):
        raise NoGrid(f"timm gives no feature maps of a {type(model).__name__}")
    maps = model.forward_intermediates(images, **_AS_MAPS)
    index, origin = choose_map(maps, images.shape[-1])
    return GridSource(origin, _layout(model, images, maps[-1], origin), index)


def read_grid(model: Any, source: GridSource, images: Tensor) -> Tensor:
    """Returns the grids [B, rows, columns, D] of standardised images. Later stages are not run."""
    (feature_map,) = model.forward_intermediates(
        images,
        indices=[source.map_index],
        norm=source.origin == LAST_BLOCK,
        stop_early=True,
        **_AS_MAPS,
    )
    return feature_map.permute(0, 2, 3, 1)


def features_and_grid(model: Any, source: GridSource, images: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the features [B, D] and what `read_grid` does, from one pass.

    timm does not promise that these features are the usual ones, so the caller has to check.
    """
    last, (feature_map,) = model.forward_intermediates(
        images, indices=[source.map_index], norm=source.origin == LAST_BLOCK, output_fmt="NCHW"
    )
    return model.forward_head(last), feature_map.permute(0, 2, 3, 1)


def _layout(model: Any, images: Tensor, last_map: Tensor, origin: str) -> TokenLayout | None:
    """Returns the layout of what `forward_features` gives, or None if timm does not state it."""
    features = model.forward_features(images)
    if not isinstance(features, Tensor):
        return None
    if features.ndim == 4:
        channels_last = getattr(model, "output_fmt", "") == "NHWC"
        rows, columns = features.shape[1:3] if channels_last else features.shape[2:]
        return TokenLayout(rows, columns)
    # Some networks with stages, such as Hiera, keep their tokens in an order of their own.
    rows, columns = last_map.shape[2:]
    count = getattr(model, "num_prefix_tokens", 0) + rows * columns
    if origin == LAST_BLOCK and features.shape[1] == count:
        return TokenLayout(rows, columns)
    return None
