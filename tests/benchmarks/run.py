"""Times endostride beside its peers, on the GPU if there is one. Needs no Snakemake."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import torch
from frames import clip_loading, jpeg_extraction, unusable_stretches, video_extraction
from gpu_aims import paper_run
from material import ObjectiveInputs
from networks import embedding, feeding, msn_step, videomae_step

from endostride.stages.launch import reuse_freed_memory
from studies import frame_task, segmentation, strides_under_folds

BENCHMARKS = (
    paper_run,
    videomae_step,
    clip_loading,
    feeding,
    jpeg_extraction,
    video_extraction,
    unusable_stretches,
    embedding,
    msn_step,
    frame_task,
    strides_under_folds,
    segmentation,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="names of benchmarks; default: all")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--video", help="take the frames from this video, not from the phantom")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.only) - {benchmark.__name__ for benchmark in BENCHMARKS}:
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    reuse_freed_memory()  # As in a job. The peers gain from it too.
    torch.set_num_threads(arguments.threads)
    device = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
    print(
        torch.cuda.get_device_name()
        if device.type == "cuda"
        else f"CPU, {arguments.threads} thread(s)"
    )
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        material = ObjectiveInputs(Path(folder), arguments.video)
        for benchmark in BENCHMARKS:
            if benchmark.__name__ in arguments.only or not arguments.only:
                measured = benchmark(material, device, arguments.rounds)
                for name, value in measured.items():
                    print(f"{name:40}{value:10.3f}", flush=True)
                results |= measured
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
