"""How often the primary interval claims an effect that is not there, and finds one that is.

Usage: calibration.py FOLDER_OF_REFERENCE_DATA [RUNS]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.simulation import Cohort

SIGNAL, PILOT_RUNS = 1.5, 100


def main(reference, runs=1000):
    cohort, runs = Cohort(Path(reference)), int(runs)
    for folds in (1, 5):
        blind = cohort.simulate(runs, folds, 0)[0]
        claimed, _, detectable = cohort.simulate(runs, folds, SIGNAL)
        print(f"{folds} fold(s), no effect: {blind:.1%} without signal, {claimed:.1%} with.")
        gain = 0.3
        for _ in range(3):  # Towards the gain whose true Δ is the one that its studies state.
            _, effect, detectable = cohort.simulate(PILOT_RUNS, folds, SIGNAL - gain / 2, gain)
            gain *= detectable / effect
        found, effect, detectable = cohort.simulate(runs, folds, SIGNAL - gain / 2, gain)
        print(f"  Δ = {effect:.3f}, stated as detectable {detectable:.3f}: found in {found:.1%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
