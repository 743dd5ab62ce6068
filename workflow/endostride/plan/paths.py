"""Every path that the workflow writes, relative to the working directory."""

from pathlib import Path

RESULTS = Path("results")
SOURCES = RESULTS / "sources.json"
PHANTOM_VIDEOS = RESULTS / "phantom"

SPLITS = "results/splits/{name}.json"
LABELS = "results/labels/{name}.parquet"

# The declared output of each rule whose jobs are named after their content.
OUTPUT = {
    "download": "results/downloads/{name}.done",
    "extract_frames": "results/frames/{name}.arrow",
    "index_dataset": "results/datasets/{name}.json",
    "pretrain": "results/encoders/{name}/encoder.json",
    "prepare_baseline": "results/baselines/{name}/encoder.json",
    "embed": "results/embeddings/{name}.embedded",
    "embed_colour": "results/embeddings/{name}.measured",
    "evaluate_linear": "results/evaluations/linear/{name}/scores.parquet",
    "evaluate_anomaly": "results/evaluations/anomaly/{name}/scores.parquet",
    "evaluate_matrix": "results/evaluations/matrix/{name}/scores.parquet",
    "evaluate_controls": "results/evaluations/controls/{name}/scores.parquet",
    "project_umap": "results/projections/{name}.parquet",
}
ENCODER_WEIGHTS = "results/encoders/{name}/encoder.safetensors"
EMBEDDINGS = RESULTS / "embeddings"

METRICS = RESULTS / "metrics.csv"
INTERVALS = RESULTS / "intervals.csv"
DIFFERENCES = RESULTS / "differences.csv"
VIDEOS = RESULTS / "videos.csv"
BREAKDOWN = RESULTS / "breakdown.csv"
POLYPS = RESULTS / "polyps.csv"
MACROS = RESULTS / "macros.tex"
REPORT = RESULTS / "report.html"

TABLES = ("table1", "anomaly", "baselines", "matrix", "controls", "data")
FIGURES = (
    *("anomaly_roc", "anomaly_timeline", "umap", "frames", "loss"),
    *("matrix", "stride_curves", "worst_clips"),
)


def table(name: str, suffix: str = ".tex") -> Path:
    return (RESULTS if name == "table1" else RESULTS / "tables") / f"{name}{suffix}"


def table_files(*names: str) -> list[Path]:
    return [table(name, suffix) for name in names for suffix in (".tex", ".md")]


def figure(name: str, suffix: str = ".pdf") -> Path:
    return RESULTS / "figures" / f"{name}{suffix}"


FINAL = (
    *(METRICS, INTERVALS, DIFFERENCES, VIDEOS, BREAKDOWN, POLYPS, MACROS, REPORT),
    *table_files(*TABLES, "clinical"),
    *(figure(name, suffix) for name in FIGURES for suffix in (".pdf", ".png")),
)
"""The files that keep their names from one study to the next, and so could go stale."""

JOBS = RESULTS / "jobs"
PLANNED = JOBS / "planned"
"""Names the study that was planned last. The final files must be newer than it."""
STARTED = JOBS / "started"
"""Names the study that was started last."""


def job_file(rule: str, name: str) -> Path:
    return JOBS / rule / f"{name}.json"


def log(rule: str, name: str = "{name}") -> str:
    return f"logs/{rule}/{name}.log" if rule in OUTPUT else f"logs/{rule}.log"


def benchmark(rule: str) -> str:
    return f"benchmarks/{rule}/{{name}}.tsv" if rule in OUTPUT else f"benchmarks/{rule}.tsv"
