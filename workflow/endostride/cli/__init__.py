"""The endostride command."""

import argparse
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

    command("check", "List every problem of a study, and estimate its jobs and disk.", True)
    command("status", "Show how far each cell of the grid has come.", True)
    sub = command("score-phases", "Score phase predictions that are in Cholec80's text format.")
    sub.add_argument("truth", type=Path, metavar="TRUTH_DIR")
    sub.add_argument("predicted", type=Path, metavar="PREDICTED_DIR")
    sub.add_argument("--json", action="store_true")
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return import_module(f"endostride.cli.{arguments.command.replace('-', '_')}").run(arguments)
    except StudyError as error:
        print(error, file=sys.stderr)
        return 1
