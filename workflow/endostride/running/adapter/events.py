"""Turns Snakemake's log into a few plain calls on a `Listener`, such as a display of progress.

To get the log, it registers as one of Snakemake's logger plug-ins.
"""

import re
from logging import WARNING, LogRecord
from types import ModuleType
from typing import Any, Protocol

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

_PLUGIN = "endostride"
# Snakemake gives these messages no event of their own, so only their words tell them apart.
_ECHOES_OF_A_FAILURE = re.compile(
    "Exiting because a job|At least one job did not|CalledProcessError|Error in (rule|group)"
)
_WORTH_SHOWING = re.compile("Terminating|Will exit after")


class Listener(Protocol):
    """What is told of a run. A job is known by its log file, and times are in seconds."""

    def run_began(self) -> None:
        """The jobs are settled, and none has started."""

    def job_started(self, log: str, now: float) -> None:
        """A job was started, or queued."""

    def job_finished(self, log: str, now: float) -> None:
        """A job has succeeded."""

    def job_failed(self, log: str, reason: str | None) -> None:
        """A job has failed, for the `reason` that a cluster may give."""

    def message(self, text: str) -> None:
        """Snakemake has something else to say."""

    def run_ended(self) -> None:
        """Nothing more will be told."""


def register(listener: Listener) -> str:
    """Returns the name to give to --logger, so that the listener hears of the run."""
    plugin: Any = ModuleType(_PLUGIN)
    plugin.LogHandler = type("LogHandler", (_Relay,), {"_listener": listener})
    LoggerPluginRegistry().register_plugin(_PLUGIN, plugin)
    return _PLUGIN


class _Relay(LogHandlerBase):
    """The log handler that passes each of Snakemake's records on to the listener."""

    writes_to_stream = True
    writes_to_file = False
    has_filter = True
    has_formatter = False
    needs_rulegraph = False
    _listener: Listener

    def __post_init__(self) -> None:
        self._logs: dict[int, str] = {}
        """The log file of each job that has started, by the number that Snakemake gives the job."""

    def emit(self, record: LogRecord) -> None:
        fields = vars(record)
        event = fields.get("event")
        if event == LogEvent.RUN_INFO:
            self._listener.run_began()
        elif event == LogEvent.JOB_INFO:
            if log := next(iter(fields["log"]), ""):
                self._logs[fields["jobid"]] = log
                self._listener.job_started(log, record.created)
        elif event == LogEvent.JOB_FINISHED:
            if log := self._logs.get(fields["job_id"], ""):
                self._listener.job_finished(log, record.created)
        elif event == LogEvent.JOB_ERROR and fields["jobid"] in self._logs:
            self._listener.job_failed(self._logs[fields["jobid"]], fields.get("rule_msg"))
        elif record.levelno >= WARNING or _WORTH_SHOWING.match(record.getMessage()):
            text = self.format(record)
            if not (self._logs and _ECHOES_OF_A_FAILURE.search(text)):
                self._listener.message(text.strip())

    def close(self) -> None:
        self._listener.run_ended()
        super().close()
