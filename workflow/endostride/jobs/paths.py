"""Every path that the workflow writes, relative to the working directory."""

from collections.abc import Iterable
from pathlib import Path

RESULTS = Path("results")
SOURCES = RESULTS / "sources.json"
NAMES = RESULTS / "names.json"
FRAMES = RESULTS / "frames"
PHANTOM_VIDEOS = RESULTS / "phantom"

SPLITS = "results/splits/{name}.json"
PRIMARY = RESULTS / "splits" / "primary.comparison.json"
LABELS = "results/labels/{name}.parquet"

# The first output of each rule whose jobs are named after their content.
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
    "evaluate_probe": "results/evaluations/other/{name}/scores.parquet",
    "probe_classes": "results/evaluations/classes/{name}/scores.parquet",
    "finetune": "results/evaluations/finetune/{name}/scores.parquet",
    "train_temporal": "results/evaluations/temporal/{name}/scores.parquet",
    "project_umap": "results/projections/{name}.parquet",
}
EMBEDDINGS = RESULTS / "embeddings"
EVALUATIONS = RESULTS / "evaluations"
OUT_OF_FOLD = RESULTS / "predictions"

METRICS = RESULTS / "metrics.csv"
INTERVALS = RESULTS / "intervals.csv"
DIFFERENCES = RESULTS / "differences.csv"
TRIALS = RESULTS / "trials.csv"
VIDEOS = RESULTS / "videos.csv"
BREAKDOWN = RESULTS / "breakdown.csv"
POLYPS = RESULTS / "polyps.csv"
MACROS = RESULTS / "macros.tex"
REPORT = RESULTS / "report.html"
CONTACT_SHEETS = RESULTS / "frames.html"

TABLES = (
    "table1",
    "primary",
    "anomaly",
    "baselines",
    "matrix",
    "controls",
    "data",
    "external",
    "verdicts",
    "segments",
)
FIGURES = (
    *("anomaly_roc", "anomaly_timeline", "umap", "frames", "loss"),
    *("matrix", "stride_curves", "worst_clips", "comparison", "layers", "curves"),
)


def table(name: str, suffix: str = ".tex") -> Path:
    return (RESULTS if name == "table1" else RESULTS / "tables") / f"{name}{suffix}"


def bare(table: Path) -> Path:
    return (RESULTS / "tables" if table.parent == RESULTS else table.parent) / "bare" / table.name


def _forms(tables: Iterable[Path]) -> list[Path]:
    return [path for each in tables for path in (each, each.with_suffix(".md"), bare(each))]


def table_files(*names: str) -> list[Path]:
    return _forms(map(table, names))


def prose(folder: Path) -> tuple[Path, Path]:
    return folder / "methods.tex", folder / "references.bib"


def figure(name: str, suffix: str = ".pdf") -> Path:
    return RESULTS / "figures" / f"{name}{suffix}"


MSN = RESULTS / "msn"
SUMMARIES = ("metrics", "intervals", "differences", "trials")
MSN_SUMMARIES = [MSN / f"{name}.csv" for name in SUMMARIES]
MSN_MACROS = MSN / "macros.tex"
MSN_PREDICTIONS = MSN / "predictions"
MSN_REPORT = MSN / "report.html"
MSN_TABLE_NAMES = ("table1", "table2", "scores", "fewer_labels", "segments")
MSN_TABLES = _forms(MSN / f"{name}.tex" for name in MSN_TABLE_NAMES)
MSN_FIGURES = ("low_shot", "ribbons", "confusion", "prototypes")


def msn_figure(name: str, suffix: str = ".pdf") -> Path:
    return MSN / f"{name}{suffix}"


FINAL = {
    "stride": (
        *(
            METRICS,
            INTERVALS,
            DIFFERENCES,
            TRIALS,
            VIDEOS,
            BREAKDOWN,
            POLYPS,
            MACROS,
            CONTACT_SHEETS,
        ),
        *table_files(*TABLES, "clinical"),
        *prose(RESULTS),
        *(figure(name, suffix) for name in FIGURES for suffix in (".pdf", ".png")),
    ),
    "msn": (
        *(*MSN_SUMMARIES, MSN_MACROS, MSN_REPORT, *MSN_TABLES, *prose(MSN)),
        *(msn_figure(name, suffix) for name in MSN_FIGURES for suffix in (".pdf", ".png")),
    ),
}
"""The files that keep their names when the settings change, and so could go stale."""
FOLDER = {"stride": RESULTS, "msn": MSN}
HEADLINE = {"stride": table("table1", ".md"), "msn": MSN / "table1.md"}

JOBS = RESULTS / "jobs"
RUN_LOCK = JOBS / "lock"


def store(name: str) -> Path:
    return Path(OUTPUT["extract_frames"].format(name=name))


def started(study: str) -> Path:
    """Names the settings that were started last."""
    return JOBS / f"{study}.started"


def job_file(rule: str, name: str) -> Path:
    return JOBS / rule / f"{name}.json"


def roster(study: str, name: str) -> Path:
    return job_file(study, name).with_suffix(".roster")


def log(rule: str, name: str) -> str:
    return f"logs/{rule}/{name}.log" if rule in OUTPUT else f"logs/{rule}.log"


def benchmark(rule: str, name: str) -> str:
    return f"benchmarks/{rule}/{name}.tsv" if rule in OUTPUT else f"benchmarks/{rule}.tsv"
