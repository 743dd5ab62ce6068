"""endostride embed"""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from endostride.cli.destinations import is_table_of_embeddings, require_free
from endostride.cli.hiding import what_is_hidden
from endostride.cli.one_video import embed_video, flag
from endostride.config.load import load_config
from endostride.data.images import Packer
from endostride.errors import StudyError
from endostride.formats.embeddings import write_embeddings
from endostride.formats.encoder import read_card
from endostride.models.encoders import open_encoder
from endostride.models.importing import encoder_folder


def run(arguments: Namespace) -> int:
    inputs = [arguments.video, Path(arguments.encoder), *filter(None, [arguments.weights])]
    require_free({arguments.out: is_table_of_embeddings}, inputs)
    hidden = what_is_hidden(arguments)
    names = ("heads", "frames", "size", "mean", "std", "weights", "pooled", "revision")
    options = {name: getattr(arguments, name) for name in names}
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = encoder_folder(arguments.encoder, Path(scratch), **options)
        card, encoder = (
            read_card(folder),
            open_encoder(folder, arguments.plugin or arguments.encoder),
        )
    if encoder.frames and arguments.frames not in (None, encoder.frames):
        raise StudyError(
            f"This encoder takes clips of {encoder.frames} frames. Leave out --frames."
        )
    defaults, frames = load_config({}), encoder.frames or arguments.frames
    clips = embed_video(
        arguments,
        encoder,
        Packer(encoder.size or 224, defaults.frames.quality),
        1 if frames is None else frames,
        flag(arguments, "stride", card.own_stride or 1),
        flag(arguments, "hop", defaults.evaluate.hop),
        hidden,
    )
    write_embeddings(
        arguments.out, arguments.video.name, clips.positions[:, 0], clips.times[:, 0], clips.vectors
    )
    print(f"{arguments.out}: {len(clips.vectors)} clips, {clips.vectors.shape[1]} dimensions.")
    return 0
