"""endostride export: writes an encoder for transformers or timm, or a study's whole model."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from endostride.cli.destinations import require_outside_studies
from endostride.errors import StudyError
from endostride.models.exporting import export_encoder
from endostride.models.importing import encoder_folder

_OF_A_CHECKPOINT = ("heads", "frames", "size", "mean", "std")
_OF_A_STUDY = ("task", "probe", "encoder", "arm", "stride", "seed", "fold")


def run(arguments: Namespace) -> int:
    """Exports ENCODER, or without it a model of the study. Returns the exit status."""
    out = arguments.out
    require_outside_studies(out)  # Exporting itself refuses a folder that is not empty.
    for name in _OF_A_STUDY if arguments.source else _OF_A_CHECKPOINT:
        if getattr(arguments, name) is not None:
            raise StudyError(
                f"--{name} does not apply here. Write either endostride export ENCODER, for an "
                "encoder alone, or endostride export --task NAME [--encoder NAME], for a model."
            )
    if not arguments.source:
        from endostride.cli import export_model

        return export_model.run(arguments)

    options = {name: getattr(arguments, name) for name in _OF_A_CHECKPOINT}
    with TemporaryDirectory() as scratch:
        folder = encoder_folder(arguments.source, Path(scratch), **options)
        library = export_encoder(folder, out)
    print(f"{library} loads {out}; its README.md shows how.")
    return 0
