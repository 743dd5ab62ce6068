"""Checks a stored baseline against a fresh import of its source.

A baseline is an encoder that was imported, and not trained here. It was misread if it does not give
the features that its source gives. `upgrade.misimports` asks this once, before it reuses a baseline
that was stored under another revision of how files are read.
"""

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

_UNUSUAL_PREPROCESSING = ("mobilevit", "mobilevitv2", "efficientnet", "timm_wrapper")
"""Kinds of transformers model to which revision 1 of the reading gave the wrong pixels.

Without its source to compare with, a stored baseline of these kinds counts as misread.
"""


def misreading(folder: Path, options: CheckpointOptions | ImageModelOptions) -> str | None:
    """Returns what is wrong with the encoder in `folder`, or None if nothing is found.

    `options` are those that it was imported with. The text goes on from the folder's name.
    """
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
        if config.exists() and read_json(config).get("model_type") in _UNUSUAL_PREPROCESSING:
            return "was not given its own library's preprocessing"
        return None
    return _difference_from_source(stored, source)


def _difference_from_source(
    stored: ClipEncoder, source: CheckpointOptions | ImageModelOptions
) -> str | None:
    """Imports `source` afresh, and returns how `stored` differs from it, if it is seen to."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            card = read_encoder(source, Path(scratch), [])
            fresh = encoder_of(card, Path(scratch))
        except StudyError as error:
            is_out_of_reach = isinstance(error.__cause__, ImportError | OSError)
            return None if is_out_of_reach else "was read from files that are now refused"
        if agree(sample_features(stored), sample_features(fresh)):
            return None
    return "does not give the features of its source, on a test picture"


def _on_this_machine(
    options: CheckpointOptions | ImageModelOptions,
) -> CheckpointOptions | ImageModelOptions | None:
    """Returns `options`, with a model of the hub replaced by this machine's copy.

    Returns None if the machine has no copy.
    """
    if isinstance(options, CheckpointOptions) or options.weights or Path(options.name).is_dir():
        return options
    copy = cached_folder(options.name, options.revision)
    if not copy:
        return None
    return options.model_copy(update={"name": str(copy), "revision": None})


@torch.no_grad()
def _was_pooled_over_channels(encoder: ClipEncoder) -> bool:
    """Tells whether the encoder's feature map is [B, H, W, C], and is not pooled by its model.

    Revision 1 of the reading took every such map for [B, C, H, W].
    """
    network = encoder.network
    if not isinstance(network, Pooled) or network.own or encoder.frames or not encoder.size:
        return False
    output = network.run(torch.zeros(1, 3, encoder.size, encoder.size))
    return channels_last(output.last_hidden_state)
