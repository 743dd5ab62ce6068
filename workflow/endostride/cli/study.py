"""Finds the study that a command is about."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from endostride.config.load import load_config, merged
from endostride.config.schema import Config
from endostride.config.yaml_files import read_yaml
from endostride.errors import StudyError

STUDY_FILE = Path("study.yaml")


def enter_study(arguments: Namespace) -> list[Path]:
    """Changes to the study's folder, and returns its config files."""
    files = [path.resolve() for path in arguments.configfile]
    if not arguments.directory.is_dir():
        raise StudyError(f"{arguments.directory} is not a folder. Check the path.")
    os.chdir(arguments.directory)
    if not files and STUDY_FILE.exists():
        return [STUDY_FILE]
    return files


def config_of(files: list[Path]) -> Config:
    """Returns the checked settings of these files, of which a later one overrides an earlier."""
    settings: dict[str, Any] = {}
    for file in files:
        settings = merged(settings, read_yaml(file))
    return load_config(settings, files)
