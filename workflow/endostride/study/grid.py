"""Refuses a study whose lists are each within their limit, but whose product is out of reach."""

import math

from endostride.config.parts import probe_named
from endostride.config.schema import Config
from endostride.errors import StudyError

MOST_FITS = 25_000
_KINDS_WITH_SEEDS = ("untrained", "msn", "saved")
_ENDOSSL_PROBES = 3


def require_bounded_grid(config: Config, study: str, folds: int) -> None:
    """Counts the fits of probes from the settings alone, before any of them is planned."""
    if study == "stride":
        factors = _of_the_main_study(config, folds)
        fits = math.prod(factors.values())
        detail = " x ".join(f"{count:,} {what}" for what, count in factors.items() if count > 1)
    else:
        terms = _of_endossl(config)
        fits = sum(terms.values())
        detail = " + ".join(f"{count:,} {what}" for what, count in terms.items() if count)
    if fits > MOST_FITS:
        raise StudyError(
            f"This study has up to {fits:,} fits of a probe, and at most {MOST_FITS:,} are "
            f"allowed: {detail}. Shorten one of these lists, or divide the study."
        )


def _of_the_main_study(config: Config, folds: int) -> dict[str, int]:
    seeds = len(config.seeds)
    trained_arms = sum(1 for arm in config.arms if arm.objective)
    encoders = trained_arms * len(config.training_strides) * seeds
    has_seeded_probe = any(probe_named(probe["kind"]).seeded for probe in config.probes.values())
    # A baseline is scored once for each shape of clip, and the untrained network for each arm.
    clips = len({arm.clip for arm in config.arms})
    for label in config.baselines:
        kind = config.encoders[label].kind
        rows = len(config.arms) if kind == "untrained" else clips
        encoders += rows * (seeds if has_seeded_probe or kind in _KINDS_WITH_SEEDS else 1)
    is_at_each_stride = config.evaluate.matrix or not trained_arms
    return {
        "encoders (arms x strides x seeds, and baselines)": encoders,
        "strides to score at": len(config.strides) if is_at_each_stride else 1,
        "folds": folds,
        "tasks": len(config.tasks),
        "probes": len(config.probes),
    }


def _of_endossl(config: Config) -> dict[str, int]:
    msn = config.msn
    fits_of_a_row = len(msn.tasks) * _ENDOSSL_PROBES
    rows = len(msn.rows) + len(msn.supervised) + len(msn.frozen)
    # The first MSN row and the first supervised one are also fitted with fewer labels.
    subsets = 2 * msn.low_shot.draws * sum(1 for share in msn.low_shot.fractions if share < 1)
    cells = sum(map(len, msn.panels.values()))
    return {
        "for msn's rows and seeds": rows * len(msn.seeds) * fits_of_a_row,
        "for msn.low_shot": subsets * fits_of_a_row,
        "for msn.ablations and their seeds": cells * len(msn.ablation_seeds or msn.seeds),
    }
