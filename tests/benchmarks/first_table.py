"""What `make` costs after the install, beside what it cost in the last release.

python tests/benchmarks/first_table.py FOLDER [--alone] [--phantom-seed N]

The two run one after the other, each on all cores. It also shows what pre-training has gained.
"""

import argparse
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import pandas as pd
from cpu_time import Timed, seconds_by_rule

from support.releases import SECOND_RELEASE, Release
from support.studies import ROOT

AFTER_THE_INSTALL = "from endostride.stages.project_umap import compile_ahead; compile_ahead()"


def demonstration(name, root, folder, seed):
    """Runs it with the code in `root`, and returns its CPU time."""
    code = {"PYTHONPATH": str(root / "workflow")}
    Timed(folder, "-c", AFTER_THE_INSTALL, **code).seconds()
    (folder / "study.yaml").write_text(f"datasets: {{phantom: {{seed: {seed}}}}}\n")
    started = time.time()
    seconds = Timed(folder, "-m", "endostride", "run", **code).seconds()
    to_the_table = (folder / "results/table1.md").stat().st_mtime - started
    print(
        f"{name}: {seconds:.0f} s of CPU time. Table 1 came after {to_the_table:.0f} s, and the "
        f"end after {time.time() - started:.0f} s.",
        flush=True,
    )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--alone", action="store_true", help="leave the release out")
    parser.add_argument("--phantom-seed", type=int, default=0)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True)

    ours = demonstration("Now", ROOT, folder / "now", arguments.phantom_seed)
    for rule, seconds in seconds_by_rule(folder / "now").most_common():
        print(f"  {rule:22}{seconds:7.1f} s")
    gains = pd.read_csv(folder / "now/results/differences.csv").query(
        "against == 'untrained' and task == 'polyp' and protocol == 'linear' and metric == 'auroc'"
    )
    for gain in gains.query("encoder == 'videomae'").itertuples():
        interval = f"[{gain.low:+.3f}, {gain.high:+.3f}]"
        print(f"  Stride {gain.stride} gains {gain.mean:+.3f} {interval} in AUROC.", flush=True)
    if not arguments.alone:
        (folder / "code").mkdir()
        release = Release(SECOND_RELEASE, folder / "code")
        theirs = demonstration(
            SECOND_RELEASE, release.root, folder / "then", arguments.phantom_seed
        )
        print(f"The ratio of CPU times is {ours / theirs:.2f}.")


if __name__ == "__main__":
    main()
