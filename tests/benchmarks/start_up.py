"""The share of the default study's job time that goes to starting Python and importing.

python tests/benchmarks/start_up.py FOLDER
"""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pandas as pd


def bare_start():
    started = time.perf_counter()
    for _ in range(20):
        subprocess.run(["bash", "-c", f"{sys.executable} -S -c pass"], check=True)
    return (time.perf_counter() - started) / 20


def main(folder):
    folder.mkdir(parents=True)
    # Every job inherits this, and reports each import as it happens, also those inside functions.
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "SLURM_CONF": os.devnull}
    command = [sys.executable, "-m", "endostride", "run", "--verbose"]

    def seconds_importing():
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=True
        )
        return sum(map(int, re.findall(r"import time: +(\d+) \|", done.stderr))) / 1e6

    started = time.perf_counter()
    importing = seconds_importing()
    wall = time.perf_counter() - started
    importing -= seconds_importing()  # With nothing to do, they are Snakemake's own.
    jobs, seconds = Counter(), Counter()
    for file in folder.glob("benchmarks/**/*.tsv"):
        rule = file.relative_to(folder).parts[1].removesuffix(".tsv")
        jobs[rule] += 1
        seconds[rule] += pd.read_csv(file, sep="\t")["s"].item()
    for rule, spent in seconds.most_common():
        print(f"{rule:22}{jobs[rule]:3} jobs {spent:7.1f} s")
    starting = importing + jobs.total() * bare_start()
    print(f"{wall:.0f} s in all. Of {seconds.total():.0f} s in {jobs.total()} jobs, starting and")
    print(f"importing took {starting:.0f} s: {starting / seconds.total():.1%}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
