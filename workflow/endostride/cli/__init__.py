"""Parses the endostride command line, and runs the module that is named as the command.

Each such module has `run(arguments)`, which returns the exit status. It is imported only when its
command is given, so that --help does not wait for PyTorch.
"""

import argparse
import io
import logging
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from endostride.errors import StudyError


def main(argv: list[str] | None = None) -> int:
    """Runs the command in `argv`, or else in `sys.argv`, and returns its exit status."""
    if argv is None:
        argv = sys.argv[1:]
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Tables hold signs such as Δ, which a terminal's encoding may lack.
            sys.stdout.reconfigure(errors="backslashreplace")
    if argv and argv[0] == "run":  # It has its own parser, since most flags go on to Snakemake.
        arguments = argparse.Namespace(command="run", rest=argv[1:])
    else:
        arguments = _parser().parse_args(argv)
        logging.basicConfig(format="%(message)s")
        logging.getLogger("endostride").setLevel(logging.INFO)
    module_name = arguments.command.replace("-", "_")
    try:
        return import_module(f"endostride.cli.{module_name}").run(arguments)
    except (StudyError, OSError) as error:
        print(error, file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="endostride", description="The endostride command.")
    parser.add_argument("--version", action="version", version=version("endostride"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    _add_check_arguments(
        command("check", "List every problem of a study, and estimate its time and disk.")
    )
    _add_study_arguments(
        command("status", "Show how far each stage has come, and what has failed.")
    )
    _add_clean_arguments(
        command("clean", "List, then remove, what the current study does not use.")
    )
    _add_init_arguments(
        command("init", "Start a study: its settings, a sheet of its videos and a Slurm profile.")
    )
    command("run", "Run whatever the study still needs.")
    _add_labels_arguments(
        command("labels", "Write a data set's labels as they were read, as one sheet.")
    )
    command("schema", "Print the JSON Schema of the settings.")
    _add_export_arguments(
        command("export", "Write a study's model to hand over, or an encoder alone.")
    )
    _add_embed_arguments(command("embed", "Write a row for each clip of one video."))
    _add_score_arguments(
        command("score", "Score new videos, as pages to watch or tables. For research.")
    )
    _add_score_phases_arguments(
        command("score-phases", "Score phase predictions that are in Cholec80's text format.")
    )
    return parser


def _add_study_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that say which study a command is about."""
    parser.add_argument("--configfile", type=Path, nargs="+", default=[], metavar="FILE")
    parser.add_argument("-d", "--directory", type=Path, default=Path(), help="the study's folder")


def _add_check_arguments(parser: argparse.ArgumentParser) -> None:
    _add_study_arguments(parser)
    parser.add_argument("--gpu", action="store_true", help="also try each model on this node's GPU")


def _add_clean_arguments(parser: argparse.ArgumentParser) -> None:
    _add_study_arguments(parser)
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list")
    parser.add_argument("-y", "--yes", action="store_true", help="remove without asking")
    parser.add_argument(
        "--irreplaceable",
        action="store_true",
        help="also remove trained weights, and frames whose source is gone or has changed",
    )


def _add_init_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    found_in = parser.add_mutually_exclusive_group()
    found_in.add_argument(
        "--videos", type=Path, metavar="FOLDER", help="searched with its subfolders"
    )
    found_in.add_argument(
        "--images", type=Path, metavar="FOLDER", help="the same, but never taken for videos"
    )


def _add_labels_arguments(parser: argparse.ArgumentParser) -> None:
    _add_study_arguments(parser)
    parser.add_argument("--dataset", metavar="NAME", help="default: the study's own")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv")


def _add_export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="?", metavar="ENCODER", help="to export alone, for transformers or timm"
    )
    _add_study_arguments(parser)
    _add_row_arguments(parser)
    parser.add_argument("--stride", help="of the study's encoders; default: the first")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--frames", type=int, help="in a clip, for a video checkpoint; default: 16")
    _add_checkpoint_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER")


def _add_embed_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "encoder", metavar="ENCODER", help="a folder, a checkpoint or a model's name"
    )
    parser.add_argument("video", type=Path, metavar="VIDEO", help="a file, or a folder of frames")
    _add_video_arguments(parser, "FILE.parquet", "default: the encoder's own, or 1")
    parser.add_argument("--frames", type=int, help="in a clip; default: the encoder's own, or 1")
    _add_checkpoint_arguments(parser)
    parser.add_argument("--weights", type=Path, metavar="FILE", help="for a timm architecture")
    parser.add_argument("--pooled", action="store_true", help="a transformers model's own feature")
    parser.add_argument("--revision", help="a branch, tag or commit of a model on the hub")
    parser.add_argument(
        "--plugin", metavar="MODULE:NAME", help="lets ENCODER's folder run this code"
    )


def _add_score_arguments(parser: argparse.ArgumentParser) -> None:
    _add_study_arguments(parser)
    parser.add_argument(
        "videos",
        type=Path,
        nargs="+",
        metavar="VIDEO",
        help="a file, a folder of frames, or a folder of videos",
    )
    _add_video_arguments(
        parser, "FILE.html|FILE.csv|FOLDER", "of the study's encoders; default: the first"
    )
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="exported; replaces the study")
    _add_row_arguments(parser)


def _add_row_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that choose one of a study's models."""
    parser.add_argument("--seed", type=int, help="default: the first")
    parser.add_argument("--encoder", metavar="NAME", help="any row of Table 1; default: the first")
    parser.add_argument("--arm", help="of a sweep, as metrics.csv names it; default: the first")
    parser.add_argument("--fold", help="default: the one that held a video out, or else the first")
    parser.add_argument("--task", help="default: the first")
    parser.add_argument(
        "--probe", help="linear, attentive or finetune; default: linear, unless attentive is first"
    )


def _add_score_phases_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="TRUTH_DIR")
    parser.add_argument("predicted", type=Path, metavar="PREDICTED_DIR")
    parser.add_argument("--json", action="store_true")


def _add_checkpoint_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags for what a checkpoint's weights do not tell."""
    parser.add_argument("--heads", type=int, help="of a checkpoint's attention")
    parser.add_argument("--size", type=int, help="of its frames, in pixels")
    about = "of the pixels that it was trained on, from 0 to 1"
    for name in ("mean", "std"):
        parser.add_argument(f"--{name}", type=float, nargs=3, metavar=("R", "G", "B"), help=about)


def _add_video_arguments(
    parser: argparse.ArgumentParser, out_metavar: str, stride_help: str
) -> None:
    """Adds what embed and score share: how to read a video, and what to hide of it."""
    parser.add_argument("--out", type=Path, required=True, metavar=out_metavar)
    parser.add_argument("--stride", help=f"frames, or seconds such as 0.5s; {stride_help}")
    parser.add_argument("--hop", help="between clips, in frames or seconds")
    parser.add_argument("--fps", type=float, help="replaces the video's own times, and the sheet's")
    parser.add_argument("--times-from", help="player, or first_picture: where 0 s is")
    parser.add_argument("--colour-matrix", help="bt601, bt709 or bt2020")
    parser.add_argument("--bit-depth", help="of images with more than 8 bits")
    parser.add_argument("--crop", help='"x1 y1 x2 y2", auto or none')
    parser.add_argument("--mask", help='"x1 y1 x2 y2; ...", added to the study\'s; or none')
    parser.add_argument("--exclude", help='more times to leave out, as "0-12; 5:30-end"; or none')
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
