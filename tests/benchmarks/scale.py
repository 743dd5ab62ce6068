"""Time and peak memory at the size of REAL-Colon, on generated stand-ins.

python tests/benchmarks/scale.py FOLDER [plan] [extraction] [evaluation]    (about 8 GB of disk)
"""

import io
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

sys.path.insert(0, str(Path(__file__).parents[1]))
from endostride.config.load import merged
from endostride.config.yaml_files import read_yaml
from endostride.data.clips import ClipGrid
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.embeddings import write_embeddings
from endostride.formats.frames import StoredFrame, StoreInfo, write_frames
from endostride.formats.labels import Flag, write_labels
from endostride.formats.origins import embedding_file
from endostride.jobs.records import BatchJob
from support.studies import ROOT, planned, snakemake_command
from support.videos import footage, write_video

NAMES = [f"{site:03d}-{video:03d}" for site in range(1, 5) for video in range(1, 16)]


def measure(label, command):
    """Memory is read from /proc, since a child's rusage starts from its parent's peak."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, int((status.partition("VmHWM:")[2].split() or [0])[0]))
            time.sleep(0.05)
    assert process.returncode == 0, command
    seconds = time.perf_counter() - started
    print(f"{label}: {seconds:.1f} s, {peak / 1024:.0f} MB", flush=True)
    return seconds, peak / 1024


def measure_job(label, job):
    measure(label, [sys.executable, "-m", "endostride.stages", job.file, "--log", "job.log"])


def real_colon(root, names, frames):
    root.mkdir(exist_ok=True)
    rows = "".join(f"{name},29.97,{frames},1\n" for name in names)
    (root / "video_info.csv").write_text("unique_video_name,fps,num_frames,num_lesions\n" + rows)
    for name in names:
        for kind in ("frames", "annotations"):
            (root / f"{name}_{kind}.tar.gz").write_bytes(os.urandom(2_000_000))
    source = {"root": str(root), "download": False, "delete_archives": False}
    study = read_yaml(ROOT / "workflow/studies/real-colon-sweep.yaml")
    return merged(study, {"datasets": {"real-colon": source}})


def plan():
    study = real_colon(Path("plan"), NAMES, 46_000)
    measure(
        "dry run, 60 videos x 5 strides x 5 seeds",
        snakemake_command(Path.cwd(), study, "--dry-run"),
    )


def extraction():
    rng = np.random.default_rng(0)
    grain = rng.integers(0, 22, (64, 256, 320, 1), np.uint8)  # So that a stored frame has 10 kB.
    images = [
        cv2.resize(image, (320, 256)) + g for image, g in zip(footage(0, 64), grain, strict=True)
    ]
    jpegs = [simplejpeg.encode_jpeg(image, 80, colorsubsampling="420") for image in images]
    for count in (12_000, 120_000):
        root = Path(f"colon{count}")
        study = real_colon(root, NAMES[:1], count)
        with tarfile.open(root / "001-001_frames.tar.gz", "w:gz", compresslevel=0) as archive:
            for number in rng.permutation(count):
                member = tarfile.TarInfo(f"001-001_frames/001-001_{number}.jpg")
                member.size = len(jpegs[number % 64])
                archive.addfile(member, io.BytesIO(jpegs[number % 64]))
        write_video(
            root / "v.mp4", [images[n % 64] for n in range(count)], options={"preset": "ultrafast"}
        )
        (root / "videos.csv").write_text("video,path,split\nv,v.mp4,train\n")
        sheet = {
            "dataset": "v",
            "datasets": {"v": {"kind": "sheet", "videos": str(root / "videos.csv")}},
        }
        for form, config in (("an archive", study), ("an MP4", merged(study, sheet))):
            (job,) = planned(config).of("extract_frames")
            measure_job(f"{count:,} frames from {form}", job)
            print(f"  the store has {job.output.stat().st_size / 1e6:.0f} MB")


def evaluation():
    rng = np.random.default_rng(0)
    # Features as correlated as a network's, which is what makes a probe slow to fit.
    mixing = rng.normal(size=(384, 384)) / np.arange(1, 385)[:, None]
    for frames in (5_000, 50_000):
        made = planned(real_colon(Path(f"scores{frames}"), NAMES, frames))
        training, embedding, videos = made.of("pretrain")[0], made.of("embed")[0], []
        training.card.write(training.output)
        for each in made.data[0].videos:
            rows = (StoredFrame(n, n / 29.97, b, b"") for n, b in enumerate(rng.random(frames)))
            write_frames(each.store, StoreInfo(224, 29.97), rows)
            polyp = np.repeat(rng.random(frames // 500) < 0.13, 500).astype(float)
            write_labels(each.labels, frames, {"polyp": Flag(polyp, [()] * frames)})
            known = each.video.model_dump(
                include={"name", "patient", "site", "split", "fingerprint", "fps"}
            )
            counts = {"frames": frames, "labelled_frames": frames, "positive_frames": polyp.sum()}
            videos.append(
                IndexedVideo(**known, **counts, store=each.store, labels=each.labels, lesions={})
            )
            for one in embedding.sets:
                grid = ClipGrid(frames, 16, one.stride, 30)
                starts = grid.positions(grid.centres)[:, 0]
                latent = rng.normal(size=(len(starts), 384)) + rng.normal(0, 0.3, 384)
                vectors = (latent + 0.1 * polyp[grid.centres, None]) @ mixing
                for folder in one.folders.values():
                    write_embeddings(
                        embedding_file(folder, each.store), "v", starts, starts / 30, vectors
                    )
        DatasetIndex(
            name="scale",
            kind="sheet",
            synthetic=True,
            credit="",
            videos=videos,
            warnings=(),
            caveats=(),
        ).write(made.study.indices[0])
        for rule in ("linear", "anomaly", "matrix", "controls"):
            cells = [job for job in made.of(f"evaluate_{rule}") if job.encoder == embedding.encoder]
            members = tuple(job.file for job in cells)
            batch = BatchJob(rule=f"evaluate_{rule}", name="scale", members=members)
            batch.save()
            measure_job(f"{rule}, {frames * 2:,} x 384", batch)
        # The one encoder's predictions stand for all, so that as many numbers are computed.
        own = {e.cell.column: e for e in made.study.entries if e.encoder == embedding.encoder}
        entries = [
            entry.model_copy(update=own[entry.cell.column].model_dump(include={"scores", "part"}))
            for entry in made.study.entries
            if entry.cell.column in own
        ]
        made.study.model_copy(update={"entries": tuple(entries)}).save()
        (final,) = made.of("aggregate")
        final.model_copy(update={"made_from": ()}).save()
        measure_job(f"metrics and intervals of all encoders, {frames * 2:,} clips", final)
        job = made.of("project_umap")[0]
        job.model_copy(update={"panels": job.panels[:1] * 5, "made_from": ()}).save()
        measure_job(f"UMAP of five strides, {frames * 2:,} x 384", job)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    for part in (plan, extraction, evaluation):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()
