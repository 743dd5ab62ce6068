"""Tells which primary comparison release 0.1.0 put on record for today's settings.

The primary comparison is the one difference that a study sets out to test. The matrix scores every
encoder at every stride on the same samples, while Table 1 scores each at its own stride. A
`protocol` is a probe's name in the results, which differs between the two.
"""

from typing import TYPE_CHECKING

from endostride.config.schema import Config
from endostride.tasks.task import Task

if TYPE_CHECKING:
    from endostride.study.address import Comparison


def as_first_recorded(config: Config, task: Task, primary: "Comparison") -> "Comparison":
    """Returns the comparison that stood for `primary`, which is about `task`.

    That release had no matrix for frame tasks or for the Euclidean distance, and took the
    comparison from Table 1. The move into the matrix must not count as a change by the user.
    """
    probe = config.evaluate.probes[0]
    if task.level == "frame":
        return primary.with_both(protocol=probe, eval_stride="")
    if config.probes[probe]["kind"] == "euclidean" and primary.first.protocol != probe:
        eval_stride = primary.first.own_stride or str(config.primary_eval_stride)
        return primary.with_both(protocol=probe, eval_stride=eval_stride)
    return primary
