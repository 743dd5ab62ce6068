"""Refuses a study whose encoders, strides, folds, tasks and probes multiply to too many fits.

A cell is one encoder on one task by one probe. It is fitted at the encoder's own strides, on each
low-shot subset of the labels, and in the matrix, which scores every encoder at every stride.
"""

from endostride.config.parts import probe_named
from endostride.errors import StudyError
from endostride.study.design import Design, ReadyMade

MOST_FITS = 25_000


def require_bounded_grid(design: Design, folds: int) -> None:
    """Raises an error if the design may need more than MOST_FITS fits of a probe.

    It counts them from the design alone, before any of them is planned.
    """
    has_seeded_probe = any(probe_named(probe.kind).seeded for probe in design.probes.values())
    matrix_strides = len(design.clips.strides) if design.clips.matrix_label_rule else 1
    encoders = 0
    fits = 0
    most_subsets = 0
    for spec in design.encoders:
        is_one = isinstance(spec.source, ReadyMade) and not has_seeded_probe
        runs = 1 if is_one else len(spec.seeds)
        own_strides = max(len(spec.eval_strides), 1)
        subsets = sum(map(len, spec.subsets))
        fits_of_a_cell = max(own_strides, matrix_strides) + own_strides * subsets
        fits += runs * folds * len(spec.fits) * fits_of_a_cell
        if spec.is_own:
            fits += runs * len(design.checkpoints) * len(design.tasks) * own_strides
        encoders += runs
        most_subsets = max(most_subsets, subsets)
    if fits <= MOST_FITS:
        return
    sizes = {
        "encoders, counting each seed": encoders,
        "strides to score at": matrix_strides,
        "folds": folds,
        "tasks": len(design.tasks),
        "probes": len(design.probes),
        "low-shot subsets": most_subsets,
        "checkpoints": len(design.checkpoints),
    }
    detail = "; ".join(f"{count:,} {what}" for what, count in sizes.items() if count > 1)
    raise StudyError(
        f"This study has up to {fits:,} fits of a probe, and at most {MOST_FITS:,} are allowed. "
        f"It has {detail}. Shorten one of these lists, or divide the study."
    )
