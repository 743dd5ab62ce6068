"""A job's log file, which also tells whether the job is running and why it failed."""

import logging
import re
from pathlib import Path

from endostride.formats.locks import try_lock

CRASH = "The job failed."
ONLY_TO_LOGS = "ENDOSTRIDE_ONLY_TO_LOGS"
"""If this is in the environment, jobs leave the terminal to the progress display."""
_RECORD = re.compile(r"^\d{4}-\d\d-\d\d [\d:,]+ ([A-Z]+) ", re.MULTILINE)
_PYTHONS_OWN_WARNING = re.compile(r"\S*:\d+: \w+: |.*\.py:\d+: ")


def open_log(path: Path) -> logging.FileHandler:
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    try_lock(path, shared=True)  # Until this process ends.
    return handler


def _messages(path: Path, level: str) -> list[str]:
    text = path.read_text("utf-8", "replace") if path.exists() else ""
    parts = _RECORD.split(text)[1:]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [message.strip() for each, message in pairs if each == level]


def warnings_in(path: Path) -> list[str]:
    """Those that are meant for the user."""
    return [each for each in _messages(path, "WARNING") if not _PYTHONS_OWN_WARNING.match(each)]


def failure_in(path: Path) -> str | None:
    """The last error; of a traceback, its last line."""
    if not (errors := _messages(path, "ERROR")):
        return None
    return errors[-1].splitlines()[-1] if errors[-1].startswith(CRASH) else errors[-1]
