"""Finds the study that a command is about."""

import os
from argparse import Namespace
from functools import reduce
from pathlib import Path

from endostride.config.load import load_config, merged, read_yaml
from endostride.config.schema import Config
from endostride.errors import StudyError

STUDY_FILE = Path("study.yaml")


def enter_study(arguments: Namespace) -> list[Path]:
    """Changes to the study's folder, and returns its config files."""
    files = [path.resolve() for path in arguments.configfile]
    if not arguments.directory.is_dir():
        raise StudyError(f"{arguments.directory} is not a folder. Check the path.")
    os.chdir(arguments.directory)
    return files or ([STUDY_FILE] if STUDY_FILE.exists() else [])


def config_of(files: list[Path]) -> Config:
    return load_config(reduce(merged, map(read_yaml, files), {}), files)
