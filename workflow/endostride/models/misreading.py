"""Checks a stored baseline against a fresh import of its source."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from endostride.config.sources import CheckpointOptions, ImageModelOptions
from endostride.errors import StudyError
from endostride.formats.encoder import PUBLIC_MODEL, read_card
from endostride.models.encoders import ClipEncoder, encoder_of
from endostride.models.from_transformers import Pooled, channels_last
from endostride.models.hub import CONFIG, cached_folder, read_json
from endostride.models.importing import read_encoder, sample_features
from endostride.models.pixels import agree

_ONCE_MISREAD = ("mobilevit", "mobilevitv2", "efficientnet", "timm_wrapper")
"""Kinds of transformers model that release 0.1.0 gave the wrong pixels."""


def misreading(folder: Path, options: CheckpointOptions | ImageModelOptions) -> str | None:
    """What is wrong with the encoder in `folder`, which was imported from `options`."""
    try:
        card = read_card(folder)
        if card.plugin:
            return "names code in place of weights"
        stored = encoder_of(card, folder)
    except (StudyError, OSError):
        return None  # Damaged files are noticed, and made again, elsewhere.
    if _was_pooled_over_channels(stored):
        return "was averaged over its channels in place of its positions"
    source = _on_this_machine(options)
    if source is None:
        config = folder / PUBLIC_MODEL / CONFIG
        is_suspect = config.exists() and read_json(config).get("model_type") in _ONCE_MISREAD
        return "was not given its own library's preprocessing" if is_suspect else None
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            fresh = encoder_of(read_encoder(source, Path(scratch), []), Path(scratch))
        except StudyError as error:
            is_out_of_reach = isinstance(error.__cause__, ImportError | OSError)
            return None if is_out_of_reach else "was read from files that are now refused"
        if agree(sample_features(stored), sample_features(fresh)):
            return None
    return "does not give the features of its source, on a test picture"


def _on_this_machine(
    options: CheckpointOptions | ImageModelOptions,
) -> CheckpointOptions | ImageModelOptions | None:
    """`options`, with a model of the hub replaced by this machine's copy. None if it has none."""
    if isinstance(options, CheckpointOptions) or options.weights or Path(options.name).is_dir():
        return options
    copy = cached_folder(options.name, options.revision)
    return options.model_copy(update={"name": str(copy), "revision": None}) if copy else None


@torch.no_grad()
def _was_pooled_over_channels(encoder: ClipEncoder) -> bool:
    """Release 0.1.0 took every feature map for [B, C, H, W], unless the model pooled it itself."""
    network = encoder.network
    if not isinstance(network, Pooled) or network.own or encoder.frames or not encoder.size:
        return False
    output = network.run(torch.zeros(1, 3, encoder.size, encoder.size))
    return channels_last(output.last_hidden_state)
