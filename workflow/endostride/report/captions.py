"""Writes the phrases that the captions of several figures share.

An entry is one planned fit of a probe. A line is an encoder with the stride of the clips that it is
scored on, and `results.subjects` are the lines that the study is about.
"""

from endostride.report.results import Results


def has_seeds(results: Results) -> bool:
    """Tells whether anything was run with more than one seed."""
    return len({entry.seed for entry in results.study.entries} - {None}) > 1


def first_seed(results: Results) -> str:
    """Returns the end of a sentence about a figure that shows only one seed."""
    return ", under the first seed." if has_seeds(results) else "."


def bands(results: Results) -> str:
    """Returns the sentence on the bands around a curve, with a space before it, or ""."""
    return " Bands show the range over seeds." if has_seeds(results) else ""


def own_clips(results: Results) -> str:
    """Returns the caveat that strides are scored on different clips, with a space before it.

    It is "" if the lines that the study is about have one stride.
    """
    if len({line.eval_stride for line in results.subjects}) < 2:
        return ""
    return " Each stride has clips of its own, so a gap between strides is only a description."
