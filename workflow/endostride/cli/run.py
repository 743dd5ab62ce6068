"""endostride run: Snakemake, with the workflow, the study file and the profile filled in."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from endostride.cli.study import STUDY_FILE
from endostride.config.load import read_yaml, workflow_root


def run(arguments: Namespace) -> int:
    command = snakemake_command(arguments.rest)
    os.execv(command[0], command)


def snakemake_command(given: list[str]) -> list[str]:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-d", "--directory", type=Path, default=Path())
    parser.add_argument("--configfile", "--configfiles", nargs="+", type=Path)
    parser.add_argument("--profile")
    ours, rest = parser.parse_known_args(given)
    study = ours.directory / STUDY_FILE
    files = ours.configfile or ([study] if study.exists() else [])
    for file in files:
        read_yaml(file)  # Snakemake's own message for a broken file does not say where.
    # Last, since Snakemake would take a target that follows a list of files for one more file.
    added = ["--snakefile", workflow_root() / "Snakefile", "--directory", ours.directory]
    if files:
        added += ["--configfile", *(file.resolve() for file in files)]
    if ours.profile:
        places = (root / "profiles" / ours.profile for root in (ours.directory, workflow_root()))
        added += ["--profile", next((p.resolve() for p in places if p.is_dir()), ours.profile)]
    return [sys.executable, "-m", "snakemake", *rest, *map(str, added)]
