"""Defines the target that is a box around each finding."""

from endostride.tasks.kinds.marked import Marked


class Localisation(Marked):
    """The truth is each label's boxes. The probe learns from them as if they were outlines."""

    name = "localisation"
    shown_metric = "pointing"
    metric_tables = ("endostride.metrics.overlap:OF_BOXES",)
    shape = "boxes"


KIND = Localisation()
