"""Plans the controls: extra fits that ask whether a shortcut or chance could explain a score.

A `Scoring` is one encoder on one task, and a `Part` is the samples of one fit with their
embeddings. `EncoderCells` collects the encoder's jobs. A `protocol` is a fit's name in the results.
"""

from dataclasses import replace

from endostride.formats.dataset import LabelColumns
from endostride.jobs.records import Part
from endostride.study.cells import EncoderCells, Scoring
from endostride.study.design import Controls, Design, ProbeSpec

_RULE = "evaluate_controls"
_IDENTITY_METRICS = ("balanced_accuracy", "chance")


def add_controls(cells: EncoderCells, scoring: Scoring, design: Design) -> None:
    """Plans the controls that the design switches on, for one encoder on one task."""
    if not (design.controls and scoring.embedding):
        return
    has_gaussian = "mahalanobis" in design.probes and scoring.task.is_a_finding
    for eval_stride, part in scoring.parts.items():
        controls = _Controls(cells, scoring, design.controls, eval_stride, part)
        controls.add_null_scores(has_gaussian)
        controls.add_frame_orders()
        controls.add_shortcuts()


def _diagnostic(kind: str) -> ProbeSpec:
    return ProbeSpec(kind, {"kind": kind})


class _Controls:
    """The controls on one set of samples."""

    def __init__(
        self,
        cells: EncoderCells,
        scoring: Scoring,
        controls: Controls,
        eval_stride: str,
        part: Part,
    ) -> None:
        self._cells = cells
        self._scoring = scoring
        self._switches = controls.switches
        self._linear = controls.linear
        self._eval_stride = eval_stride
        self._part = part

    def _fit(
        self,
        protocol: str,
        probe: ProbeSpec,
        part: Part | None = None,
        scoring: Scoring | None = None,
        control: str | None = None,
    ) -> None:
        """Plans one control. Unless they are given, it has this object's samples and task.

        `control` names a function of `probes.controls`, which changes the samples first.
        """
        self._cells.fit(
            scoring or self._scoring,
            protocol,
            replace(probe, rule=_RULE, decides_at_half=False),
            {self._eval_stride: [part or self._part]},
            control=control,
        )

    def add_null_scores(self, has_gaussian: bool) -> None:
        """Plans the in-sample Mahalanobis score, and each probe on shifted labels."""
        probes = {"linear": self._linear}
        if has_gaussian:
            probes["mahalanobis"] = _diagnostic("mahalanobis")
        if has_gaussian and self._switches.in_sample:
            probes["mahalanobis_in_sample"] = _diagnostic("in_sample")
            self._fit("mahalanobis_in_sample", probes["mahalanobis_in_sample"])
        if self._switches.shuffled_labels:
            for name, probe in probes.items():
                self._fit(f"{name}_shuffled_labels", probe, control="shuffled_labels")

    def add_frame_orders(self) -> None:
        """Plans the linear probe on clips whose frames are shuffled, or all the same."""
        samples = self._cells.samples
        for order in samples.frame_orders:
            natural = self._part
            if order == "repeated":
                # With only the centre frame left, a label from the others could not be seen at all.
                sampling = natural.sampling.model_copy(update={"label_rule": "centre"})
                natural = natural._replace(sampling=sampling)
                self._fit("linear_centre_labels", self._linear, natural)
            reordered = samples.reordered(natural, self._scoring.embedding, order)
            reordered = reordered._replace(natural=natural.features)
            self._fit(f"linear_{order}_frames", self._linear, reordered)

    def add_shortcuts(self) -> None:
        """Plans the probes that guess a clip's video and its site, and the effective rank."""
        if self._switches.identity:
            # One strength will do to show a shortcut, and there may be hundreds of classes.
            probe = replace(self._linear, options={**self._linear.options, "c": [0.1]})
            for name in ("site",) if self._scoring.task.of_stills else ("video", "site"):
                scoring = self._without_labels(name, _IDENTITY_METRICS)
                self._fit("identity", probe, scoring=scoring, control=name)
        if self._switches.effective_rank:
            scoring = self._without_labels("embedding", ())
            self._fit("spectrum", _diagnostic("spectrum"), scoring=scoring)

    def _without_labels(self, name: str, metrics: tuple[str, ...]) -> Scoring:
        """Returns a task of that name on the same clips, which needs none of their labels."""
        task = self._scoring.task
        changes = {
            "name": name,
            "title": "",
            "kind": "multiclass",
            "level": "clip" if task.level == "video" else task.level,
            "labels": LabelColumns(),
            "metric": metrics[0] if metrics else task.metric,
            "metrics": metrics,
            "chosen_by": None,
            "external_classes": (),
        }
        return replace(self._scoring, task=task.model_copy(update=changes))
