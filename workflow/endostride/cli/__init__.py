"""The endostride command."""

import argparse
import logging
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from endostride.errors import StudyError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="endostride", description=__doc__)
    parser.add_argument("--version", action="version", version=version("endostride"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, of_a_study: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if of_a_study:
            sub.add_argument("--configfile", type=Path, nargs="+", default=[], metavar="FILE")
            sub.add_argument(
                "-d", "--directory", type=Path, default=Path(), help="the study's folder"
            )
        return sub

    sub = command("check", "List every problem of a study, and estimate its time and disk.", True)
    sub.add_argument("--gpu", action="store_true", help="also try each model on this node's GPU")
    command("status", "Show how far each stage has come, and what has failed.", True)
    sub = command("clean", "List, then remove, what the current study does not use.", True)
    sub.add_argument("-n", "--dry-run", action="store_true", help="only list")
    sub.add_argument("-y", "--yes", action="store_true", help="remove without asking")
    sub.add_argument(
        "--irreplaceable",
        action="store_true",
        help="also remove trained weights, and frames whose source is gone or has changed",
    )
    sub = command("init", "Start a study: its settings, a sheet of its videos and a Slurm profile.")
    sub.add_argument("folder", type=Path, metavar="DIR")
    sub.add_argument("--videos", type=Path, metavar="FOLDER", help="searched with its subfolders")
    command("run", "Run whatever the study still needs.")
    command("schema", "Print the JSON Schema of the settings.")

    sub = command("export", "Write an encoder as a folder for transformers or timm.")
    sub.add_argument("encoder", metavar="ENCODER")
    sub.add_argument("--frames", type=int, help="in a clip, for a video checkpoint; default: 16")
    _about_weights(sub)
    where = sub.add_mutually_exclusive_group(required=True)
    where.add_argument("folder", type=Path, nargs="?", metavar="FOLDER")
    where.add_argument("--out", type=Path, metavar="FOLDER")

    sub = command("embed", "Write a row for each clip of one video.")
    sub.add_argument("encoder", metavar="ENCODER", help="a folder, a checkpoint or a model's name")
    _about_one_video(sub, "FILE.parquet", "default: the encoder's own, or 1")
    sub.add_argument("--frames", type=int, help="in a clip; default: the encoder's own, or 1")
    _about_weights(sub)
    sub.add_argument("--weights", type=Path, metavar="FILE", help="for a timm architecture")
    sub.add_argument("--pooled", action="store_true", help="a transformers model's own feature")
    sub.add_argument("--revision", help="a branch, tag or commit of a model on the hub")
    sub.add_argument("--plugin", metavar="MODULE:NAME", help="lets ENCODER's folder run this code")

    sub = command("score", "Score a new video, as a page to watch or a table. For research.", True)
    _about_one_video(sub, "FILE.html|FILE.csv", "of the study's encoders; default: the first")
    sub.add_argument("--seed", type=int, help="default: the first")
    sub.add_argument("--encoder", metavar="NAME", help="any row of Table 1; default: the first")
    sub.add_argument("--arm", help="of a sweep, as metrics.csv names it; default: the first")
    sub.add_argument("--fold", help="default: the one that held the video out, or else the first")
    sub.add_argument("--task", help="default: the first")
    sub.add_argument("--probe", help="linear or attentive; default: attentive only if it is first")

    sub = command("score-phases", "Score phase predictions that are in Cholec80's text format.")
    sub.add_argument("truth", type=Path, metavar="TRUTH_DIR")
    sub.add_argument("predicted", type=Path, metavar="PREDICTED_DIR")
    sub.add_argument("--json", action="store_true")
    return parser


def _about_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--heads", type=int, help="of a checkpoint's attention")
    parser.add_argument("--size", type=int, help="of its frames, in pixels")
    for name in ("mean", "std"):
        about = "of the pixels that it was trained on, from 0 to 1"
        parser.add_argument(f"--{name}", type=float, nargs=3, metavar=("R", "G", "B"), help=about)


def _about_one_video(parser: argparse.ArgumentParser, out: str, stride: str) -> None:
    parser.add_argument("video", type=Path, metavar="VIDEO", help="a file, or a folder of frames")
    parser.add_argument("--out", type=Path, required=True, metavar=out)
    parser.add_argument("--stride", help=f"frames, or seconds such as 0.5s; {stride}")
    parser.add_argument("--hop", help="between clips, in frames or seconds")
    parser.add_argument("--fps", type=float, help="replaces the video's own times, and the sheet's")
    parser.add_argument("--times-from", help="player, or first_picture: where 0 s is")
    parser.add_argument("--colour-matrix", help="bt601, bt709 or bt2020")
    parser.add_argument("--bit-depth", help="of images with more than 8 bits")
    parser.add_argument("--crop", help='"x1 y1 x2 y2", auto or none')
    parser.add_argument("--mask", help='"x1 y1 x2 y2; ...", added to the study\'s; or none')
    parser.add_argument("--exclude", help='more times to leave out, as "0-12; 5:30-end"; or none')
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv[:1] == ["run"]:  # It has a parser of its own, since most flags go on to Snakemake.
        arguments = argparse.Namespace(command="run", rest=argv[1:])
    else:
        arguments = _parser().parse_args(argv)
        logging.basicConfig(format="%(message)s")
        logging.getLogger("endostride").setLevel(logging.INFO)
    try:
        return import_module(f"endostride.cli.{arguments.command.replace('-', '_')}").run(arguments)
    except (StudyError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
