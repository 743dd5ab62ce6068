"""How a whole study grows from 10,000 to 100,000 still images, from the folders to Table 1.

python tests/benchmarks/stills.py FOLDER
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
import yaml

STUDY = {
    "dataset": "generated",
    "datasets": {"generated": {"kind": "images", "root": "images"}},
    "pretrain": False,
    "baselines": ["colour"],
    "evaluate": {"tasks": ["class"], "probes": ["linear"]},
}


def write_images(root, count):
    """Smooth random pictures of 96 pixels. A fifth are the test, and one class is redder."""
    rng = np.random.default_rng(0)
    for number in range(count):
        folder = root / ("Test" if number % 5 == 0 else "Train") / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        coarse = rng.integers(0, 236, (6, 6, 3), np.uint8)
        coarse[..., 2] += 20 * (number % 2)
        cv2.imwrite(str(folder / f"{number}.jpg"), cv2.resize(coarse, (96, 96)))


def measure(folder):
    """Returns the CPU seconds of a run, and the most memory that all its processes held at once."""
    command = [Path(sys.executable).with_name("endostride"), "run", "results/table1.tex"]
    before = os.times()
    peak = 0
    with (
        (folder / "run.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as run,
    ):
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.2)
    assert run.returncode == 0, f"see {folder / 'run.log'}"
    after = os.times()
    seconds = after.children_user + after.children_system
    return seconds - before.children_user - before.children_system, peak / 1e9


if __name__ == "__main__":
    times = []
    for count in (10_000, 100_000):
        folder = Path(sys.argv[1], str(count))
        if not (folder / "images").exists():
            write_images(folder / "images", count)
        (folder / "study.yaml").write_text(yaml.safe_dump(STUDY))
        seconds, gigabytes = measure(folder)
        stores = len(list(folder.glob("results/frames/*.arrow")))
        print(
            f"{count:,} images: {seconds:.0f} CPU-s, {gigabytes:.2f} GB, {stores} stores",
            flush=True,
        )
        times.append(seconds)
    print(f"Time grew {times[1] / times[0]:.1f} times.")
