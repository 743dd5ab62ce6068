"""How often the intervals of sensitivity and specificity cover, and margins and advice hold.

Usage: clinical.py coverage|margin|advice [RUNS]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.clinical import World

PATIENTS = (12, 60)
COMPARED = {"no seeds": World(clips=10), "three seeds": World(clips=10, seed_sd=0.1)}


def coverage(runs):
    worlds = {
        "clips": World(),
        "clips, at a low threshold": World(threshold=0.2),
        "clips that are easy to tell apart": World(separation=5, threshold=2.3),
        "the same, but one polyp in ten is hidden": World(separation=5, threshold=2.3, hidden=0.1),
        "one sample for each patient": World(clips=1, separation=3, threshold=1.3),
    }
    for title, world in worlds.items():
        for name in ("sensitivity", "specificity"):
            for count in PATIENTS:
                truth, given, covered, width = world.coverage(name, count, runs)
                print(
                    f"{title}, {count} patients: {name} {truth:.3f}, interval in {given:.1%}, "
                    f"covers in {covered:.1%}, width {width:.2f}"
                )


def margin(runs):
    """The first encoder is worse by exactly the margin; and for comparison, equally good."""
    for title, world in COMPARED.items():
        for count, loss in ((12, -1.0), (60, -0.4)):
            size = -world.true_gain(loss)
            at_margin = world.verdicts(count, loss, size, runs)
            equal = world.verdicts(count, 0, size, runs)
            either = (at_margin == "equivalent") | (at_margin == "not worse")
            print(
                f"{title}, {count} patients, margin {size:.3f}: at the margin, equivalent in "
                f"{(at_margin == 'equivalent').mean():.1%}, that or not worse in "
                f"{either.mean():.1%}; if equal, equivalent in {(equal == 'equivalent').mean():.1%}"
            )


def advice(runs):
    for title, world in COMPARED.items():
        for count, gain in ((12, -0.5), (12, 0.5), (60, -0.3), (60, 0.3)):
            power, patients, seeds = world.power_of_the_advice(count, gain, runs)
            print(
                f"{title}, {count} patients, difference {world.true_gain(gain):+.3f}: a median of "
                f"{patients:.0f} patients and {seeds:.0f} seeds finds it in {power:.1%}"
            )


def main(part, runs="1000"):
    {"coverage": coverage, "margin": margin, "advice": advice}[part](int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
