"""Defines the target that is an outline: which pixels of a frame show each finding."""

from endostride.tasks.kinds.marked import Marked


class Segmentation(Marked):
    """The truth is each label's outline, at the resolution of the source."""

    name = "segmentation"
    shown_metric = "dice"
    metric_tables = ("endostride.metrics.overlap:OF_OUTLINES",)
    shape = "outlines"


KIND = Segmentation()
