"""How often intervals cover the truth, claim an effect that is not there, and find one that is.

Usage: calibration.py folds|coverage|primary FOLDER_OF_REFERENCE_DATA [RUNS]
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import cross_validation, fixed_split
from support.simulation import Cohort

SIGNAL = 1.5
PILOT_RUNS = 100


def folds(reference, runs):
    """AUROC and average precision under cross-validation."""
    half_normal = cross_validation.sites([10, 10, 20], normal_sites=1)
    designs = {
        "PolypGen's 13 patients": cross_validation.polypgen(reference),
        "30 videos, one label each": cross_validation.labelled_videos(),
        "REAL-Colon's 60 patients": cross_validation.real_colon(reference),
        "Sites of 24, 18, 3 and 3": cross_validation.sites([24, 18, 3, 3]),
        "Sites of 16, 16 and 8, and 8 normal": cross_validation.sites([16, 16, 8, 8], 1),
        "15 patients, 4 with a polyp": cross_validation.few_polyps(),
        "Sites of 10 and 10, and 20 normal": half_normal,
        "The same, classes not weighed": replace(half_normal, balanced=False),
    }
    for title, design in designs.items():
        rates = design.simulate(runs, ("auroc", "average_precision"))
        print(title, rates.round(3).to_string(), sep="\n", flush=True)


def coverage(reference, runs):
    """Scores on a fixed split."""
    easy = partial(fixed_split.diagnoses, separation=2.8)
    designs = [
        ("Cholec80", fixed_split.phases(reference), ("macro_f1", "kappa"), (5, 8, 15, 32)),
        ("grades", fixed_split.grades, ("macro_f1", "kappa"), (10, 15, 40)),
        ("tools", fixed_split.tools, ("mean_average_precision",), (6, 12)),
        ("clips", fixed_split.clips, ("f1", "auroc", "average_precision"), (6, 12)),
        ("diagnoses", fixed_split.diagnoses, ("auroc", "accuracy"), (10, 20)),
        ("easy diagnoses", easy, ("auroc",), (20,)),
    ]
    rows = {}
    for title, world, names, counts in designs:
        for name in names:
            truth = fixed_split.true_value(world, name)
            for count in counts:
                rows[title, name, count] = fixed_split.rates(world, count, name, truth, runs)
    print(pd.DataFrame(rows).T.round(3).to_string())


def primary(reference, runs):
    """The primary comparison of a stride study, with three seeds."""
    cohort = Cohort(reference)
    for count in (1, 5):
        blind = cohort.simulate(runs, count, 0)[0]
        claimed = cohort.simulate(runs, count, SIGNAL)[0]
        print(f"{count} fold(s), no effect: {blind:.1%} without signal, {claimed:.1%} with.")
        gain = 0.3
        for _ in range(3):  # Towards the gain whose true Δ is the one that its studies state.
            _, effect, detectable = cohort.simulate(PILOT_RUNS, count, SIGNAL - gain / 2, gain)
            gain *= detectable / effect
        found, effect, detectable = cohort.simulate(runs, count, SIGNAL - gain / 2, gain)
        print(f"  Δ = {effect:.3f}, stated as detectable {detectable:.3f}: found in {found:.1%}.")


def main(part, reference, runs="1000"):
    parts = {"folds": folds, "coverage": coverage, "primary": primary}
    parts[part](Path(reference), int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
