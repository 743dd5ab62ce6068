"""How often the interval of a mean rank covers the truth, and how often a leader is named.

Usage: rank_coverage.py [RUNS]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.rank_simulation import Design

DESIGNS = {
    "Far apart": Design(gap=0.6),
    "Close": Design(gap=0.2),
    "Nearly equal": Design(gap=0.001),
    "Two equal ones, with noisy seeds and 6 patients": Design(2, gap=0, seed_sd=0.3, patients=6),
    "Close, in reverse on one data set, with noisy seeds": Design(seed_sd=0.3, mixed=True),
}


def main(runs="500"):
    for title, design in DESIGNS.items():
        print(title, design.simulate(int(runs)).round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
