"""endostride embed: writes an embedding for each clip of one video, with no need for a study."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from endostride.cli.destinations import is_table_of_embeddings, require_free
from endostride.cli.hiding import require_valid_flags, what_is_hidden
from endostride.cli.one_video import clip_positions, decoded, device_of, embed_clips, spacing_flag
from endostride.config.base import MOST_FRAMES
from endostride.config.load import load_config
from endostride.config.reading import Reading
from endostride.data.images import Packer
from endostride.errors import StudyError
from endostride.formats.embeddings import write_embeddings
from endostride.formats.encoder import read_card
from endostride.models.encoders import open_encoder
from endostride.models.importing import encoder_folder

_DEFAULT_SIZE = 224
"""The side of a frame in pixels, for an encoder that names none."""


def run(arguments: Namespace) -> int:
    """Embeds the video, and writes the table to --out. Returns the exit status."""
    inputs = [arguments.video, Path(arguments.encoder)]
    if arguments.weights:
        inputs.append(arguments.weights)
    require_free({arguments.out: is_table_of_embeddings}, inputs)
    require_valid_flags(arguments)

    names = ("heads", "frames", "size", "mean", "std", "weights", "pooled", "revision")
    options = {name: getattr(arguments, name) for name in names}
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = encoder_folder(arguments.encoder, Path(scratch), **options)
        card = read_card(folder)
        encoder = open_encoder(folder, arguments.plugin or arguments.encoder)
    if encoder.frames and arguments.frames not in (None, encoder.frames):
        raise StudyError(
            f"This encoder takes clips of {encoder.frames} frames. Leave out --frames."
        )

    defaults = load_config({})
    frames = encoder.frames or (1 if arguments.frames is None else arguments.frames)
    if not 0 < frames <= MOST_FRAMES:
        raise StudyError(f"--frames must be 1 to {MOST_FRAMES}.")
    stride = spacing_flag(arguments, "stride", card.own_stride or 1)
    hop = spacing_flag(arguments, "hop", defaults.evaluate.hop)
    device = device_of(arguments)
    # A dim video's brightest pixel would suggest fewer bits than the encoder's camera has.
    reading = Reading(bit_depth=card.bit_depth) if card.bit_depth else None
    hidden = what_is_hidden(arguments, arguments.video, reading=reading)
    packer = Packer(encoder.size or _DEFAULT_SIZE, defaults.frames.quality)
    with decoded(arguments.video, hidden, packer, arguments.out.parent) as store:
        positions = clip_positions(arguments.video, store, frames, stride, hop)
        clips = embed_clips(encoder, device, store, positions)
    starts = clips.positions[:, 0]
    start_times = clips.times[:, 0]
    write_embeddings(arguments.out, arguments.video.name, starts, start_times, clips.vectors)
    count, dimensions = clips.vectors.shape
    print(f"{arguments.out}: {count} clips, {dimensions} dimensions.")
    return 0
