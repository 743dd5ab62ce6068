"""Writes and reads a job's log, which also tells whether the job is running and why it failed."""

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
    """Returns a handler that appends to the log, and locks the file to show that the job runs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    try_lock(path, shared=True)  # Until this process ends.
    return handler


def _messages(path: Path, level: str) -> list[str]:
    """Returns the log's messages of one level, such as "ERROR", in order."""
    text = path.read_text("utf-8", "replace") if path.exists() else ""
    # After whatever precedes the first record, levels and messages alternate.
    _, *parts = _RECORD.split(text)
    records = zip(parts[::2], parts[1::2], strict=True)
    return [message.strip() for record_level, message in records if record_level == level]


def warnings_in(path: Path) -> list[str]:
    """Returns the log's warnings for the user, without those of Python's `warnings` module."""
    messages = _messages(path, "WARNING")
    return [message for message in messages if not _PYTHONS_OWN_WARNING.match(message)]


def failure_in(path: Path) -> str | None:
    """Returns the log's last error, if it has one. Of a traceback, it returns the last line."""
    errors = _messages(path, "ERROR")
    if not errors:
        return None
    last_error = errors[-1]
    return last_error.splitlines()[-1] if last_error.startswith(CRASH) else last_error
