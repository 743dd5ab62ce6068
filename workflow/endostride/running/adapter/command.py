"""Starts Snakemake from its command-line flags."""

import io
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stderr, redirect_stdout
from typing import NoReturn

from snakemake.cli import args_to_api, parse_args

from endostride.errors import StudyError
from endostride.running.adapter.events import Listener, register

_OWN_OUTPUT = (
    "dryrun quiet printshellcmds debug debug_dag unlock touch lint report dag rulegraph "
    "filegraph d3dag summary detailed_summary list_rules list_target_rules list_changes "
    "list_input_changes list_params_changes list_untracked delete_all_output delete_temp_output "
    "cleanup_metadata cleanup_shadow archive containerize print_compilation immediate_submit"
)
"""Snakemake's options that ask for something other than a run's progress."""


class Command:
    """One call of Snakemake. Flags that it does not know are refused when this is made."""

    def __init__(self, flags: list[str], listener: Listener) -> None:
        """Parses the flags. The `listener` is told of the jobs' progress."""
        self._flags = flags
        sys.argv = ["snakemake", *flags]  # The default profile looks at the command line.
        self._parser, self._options = _parsed([*flags, "--logger", register(listener)])

    @property
    def has_output_of_its_own(self) -> bool:
        """Whether the flags ask for a dry run, a listing or another logger."""
        if any(flag.startswith("--logger") for flag in self._flags):
            return True
        names = (name for name in _OWN_OUTPUT.split() if hasattr(self._options, name))
        return any(getattr(self._options, name) != self._parser.get_default(name) for name in names)

    def hand_over(self) -> NoReturn:
        """Replaces this process with plain Snakemake."""
        os.execv(sys.executable, [sys.executable, "-m", "snakemake", *self._flags])

    def run(self) -> tuple[bool, str]:
        """Runs the workflow. Returns whether it succeeded, and what it printed."""
        with redirect_stdout(io.StringIO()) as printed:
            succeeded = args_to_api(self._options, self._parser)
        return succeeded, printed.getvalue()


def _parsed(flags: list[str]) -> tuple[ArgumentParser, Namespace]:
    """Parses Snakemake's flags. A wrong one raises a short error, in place of its whole usage."""
    try:
        with redirect_stderr(io.StringIO()) as told:
            return parse_args(flags)
    except (Exception, SystemExit) as error:
        if getattr(error, "code", 1) == 0:  # As after --version.
            raise
        cause = told.getvalue().partition("error: ")[2].strip() or error
        raise StudyError(f"{cause}\nSee endostride run --help.") from None
