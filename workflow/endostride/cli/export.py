"""endostride export"""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from endostride.cli.destinations import require_outside_studies
from endostride.models.exporting import export_encoder
from endostride.models.importing import encoder_folder


def run(arguments: Namespace) -> int:
    out = arguments.out or arguments.folder
    require_outside_studies(out)  # Exporting itself refuses a folder that is not empty.
    options = {
        name: getattr(arguments, name) for name in ("heads", "frames", "size", "mean", "std")
    }
    with TemporaryDirectory() as scratch:
        library = export_encoder(encoder_folder(arguments.encoder, Path(scratch), **options), out)
    print(f"{library} loads {out}; its README.md shows how.")
    return 0
