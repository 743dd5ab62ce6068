"""endostride export: writes an encoder as a folder that transformers or timm can load."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from endostride.cli.destinations import require_outside_studies
from endostride.models.exporting import export_encoder
from endostride.models.importing import encoder_folder


def run(arguments: Namespace) -> int:
    """Exports the encoder, and says which library loads it. Returns the exit status."""
    out = arguments.out
    require_outside_studies(out)  # Exporting itself refuses a folder that is not empty.
    names = ("heads", "frames", "size", "mean", "std")
    options = {name: getattr(arguments, name) for name in names}
    with TemporaryDirectory() as scratch:
        folder = encoder_folder(arguments.encoder, Path(scratch), **options)
        library = export_encoder(folder, out)
    print(f"{library} loads {out}; its README.md shows how.")
    return 0
