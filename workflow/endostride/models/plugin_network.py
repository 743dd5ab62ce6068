"""Builds a plug-in, a user's own encoder, so that it is the same network in every process."""

import hashlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from endostride.config.plugins import create_plugin
from endostride.config.sources import PluginOptions
from endostride.errors import StudyError


def plugin_network(options: PluginOptions, seed: int = 0) -> nn.Module:
    """Returns the user's module, with its random layers drawn from `seed`."""
    network = create_plugin(options.kind, options.arguments, seed)
    if not isinstance(network, nn.Module):
        raise StudyError(f"{options.kind} is no torch.nn.Module. Derive it from one.")
    for name, weight in network.state_dict(keep_vars=True).items():
        if nn.parameter.is_lazy(weight):
            raise StudyError(
                f"{options.kind} has a lazy layer, so every job would draw {name} anew. Use one "
                "whose size is given, such as Linear for LazyLinear."
            )
    return network


def weights_checksum(network: nn.Module) -> str:
    """Returns a checksum of every tensor and array that the network holds, registered or not."""
    checksum = hashlib.sha256()
    for name, weight in _weights(network):
        checksum.update(f"{name} {weight.dtype} {tuple(weight.shape)}".encode())
        checksum.update(_content(weight))
    return checksum.hexdigest()[:20]


def built_checksum(options: PluginOptions, seed: int = 0) -> str:
    """Returns the checksum of the weights that the plug-in has when it is built now."""
    return weights_checksum(plugin_network(options, seed))


def _weights(network: nn.Module) -> Iterator[tuple[str, Tensor | np.ndarray]]:
    """Yields the parameters and buffers, and the tensors and arrays that are plain attributes."""
    yield from network.named_parameters()
    yield from network.named_buffers()
    for place, module in network.named_modules():
        for name, value in vars(module).items():
            is_numeric_array = isinstance(value, np.ndarray) and not value.dtype.hasobject
            if isinstance(value, Tensor) or is_numeric_array:
                yield f"{place}.{name}", value


def _content(weight: Tensor | np.ndarray) -> bytes:
    """Returns the bytes of the values, also of a sparse or quantised tensor."""
    if isinstance(weight, np.ndarray):
        return weight.tobytes()
    plain = weight.dequantize() if weight.is_quantized else weight.detach().to_dense()
    return plain.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
