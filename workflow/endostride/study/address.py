"""Defines the address of a score: which encoder, on which samples, by which probe and metric.

A probe is the classifier on top of an encoder, and a stride is the distance between a clip's
frames. The matrix is the part of a study that scores every encoder at every stride, on the same
samples. It has one column for each stride.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

MEAN = "mean"
INTERACTION = "interaction"
DIAGONAL = "diagonal"
"""These three values of `eval_stride` combine the matrix's columns of the two compared strides:
their mean, their difference, and each encoder's own."""


class Address(NamedTuple):
    """Where a score stands in a study. Its fields are columns of metrics.csv.

    A field that does not apply is empty. So an address can also name a part of a study: a `row` is
    an encoder, a `line` is an encoder at one stride, a `column` is a task with a probe and a
    metric, and a `cell` is all the metrics of one fit.
    """

    encoder: str = ""
    stride: str = ""
    """The stride that the encoder was pre-trained at."""
    arm: str = ""
    """The values of the settings that a sweep varied for this encoder."""
    family: str = ""
    """The group that a paper's table puts it in, such as "supervised"."""
    panel: str = ""
    """The ablation that it belongs to."""
    eval_stride: str = ""
    """The stride of the clips that it is scored on."""
    task: str = ""
    protocol: str = ""
    """The probe, or a variant of it."""
    metric: str = ""
    external: str = ""
    """The data set whose external videos are scored. Empty for the study's own test."""
    fraction: float = 1
    """The share of the labelled training data that the probe had."""
    fold: str = ""
    """Empty for the result over all folds."""
    layer: str = ""
    """Empty for the usual embedding, which is the last block's."""

    @property
    def row(self) -> "Address":
        """The encoder alone."""
        return Address(self.encoder, self.stride, self.arm, self.family, self.panel)

    @property
    def line(self) -> "Address":
        """The encoder, and the stride that it is scored at."""
        return self.row.at(self.eval_stride)

    @property
    def column(self) -> "Address":
        """The task, the probe and the metric."""
        return column(self.task, self.protocol, self.metric)

    @property
    def cell(self) -> "Address":
        """The fit that this number comes from, over all its folds."""
        return self._replace(metric="", fold="", layer="")

    @property
    def own_stride(self) -> str:
        """The one stride that the encoder is meant for.

        It is empty for one that is scored at every stride: a baseline, an encoder of images, or one
        that was pre-trained on a mix of strides.
        """
        return "" if "+" in self.stride else self.stride

    def at(self, eval_stride: str) -> "Address":
        """Returns the same address on clips of another stride."""
        return self._replace(eval_stride=eval_stride)

    def by(self, metric: str) -> "Address":
        """Returns the same address under another metric."""
        return self._replace(metric=metric)

    def in_row(self, row: "Address") -> "Address":
        """Returns the same address for another encoder."""
        return self._replace(
            encoder=row.encoder, stride=row.stride, arm=row.arm, family=row.family, panel=row.panel
        )

    def in_cell(self, cell: "Address") -> "Address":
        """Returns the number of another cell that has this one's metric, fold and layer."""
        return cell._replace(metric=self.metric, fold=self.fold, layer=self.layer)


def column(task: str, protocol: str, metric: str = "") -> Address:
    """Returns the address of a table's column."""
    return Address(task=task, protocol=protocol, metric=metric)


class Comparison(NamedTuple):
    """A paired difference: `first` minus `second`."""

    first: Address
    second: Address

    def with_both(self, **fields: Any) -> "Comparison":
        """Returns the comparison with these fields changed on both sides."""
        return Comparison(self.first._replace(**fields), self.second._replace(**fields))


def matrix_protocol(probe: str) -> str:
    """Returns the `protocol` of a probe in the stride matrix."""
    return "matrix" if probe == "linear" else f"matrix_{probe}"


def terms(address: Address, compared_strides: Sequence[int | str]) -> dict[Address, float]:
    """Returns the measured scores that add up to `address`, each with its weight.

    That is `address` itself, unless its `eval_stride` combines two columns of the matrix.
    """
    first, second = map(str, compared_strides)
    combinations: dict[str, dict[str, float]] = {
        MEAN: {first: 0.5, second: 0.5},
        INTERACTION: {first: -1, second: 1},
        DIAGONAL: {address.stride: 1},
    }
    weights = combinations.get(address.eval_stride, {address.eval_stride: 1})
    return {address.at(stride): weight for stride, weight in weights.items()}
