"""Lists every path that the workflow writes, relative to the working directory.

A rule is one of Snakemake's, and a job is one run of a rule. A batch is several short jobs that
share a process. `study` is a key of `FOLDER`.
"""

from pathlib import Path

RESULTS = Path("results")
SOURCES = RESULTS / "sources.json"
FILES = RESULTS / "files.json"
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
PROBES_ON_VECTORS = (
    "evaluate_linear",
    "evaluate_anomaly",
    "evaluate_matrix",
    "evaluate_controls",
    "evaluate_probe",
    "probe_classes",
)
BATCHED = ("extract_frames", *PROBES_ON_VECTORS)
"""The rules whose jobs can be so short that several share a process."""
EMBEDDINGS = RESULTS / "embeddings"
EVALUATIONS = RESULTS / "evaluations"

FOLDER = {"stride": RESULTS, "msn": RESULTS / "msn"}
"""Where each study's results go."""
TABLE_1 = "table1.md"
"""The file in that folder which a run prints."""
VIDEOS = RESULTS / "videos.csv"
BREAKDOWN = RESULTS / "breakdown.csv"
POLYPS = RESULTS / "polyps.csv"
REPORT = RESULTS / "report.html"
CONTACT_SHEETS = RESULTS / "frames.html"

JOBS = RESULTS / "jobs"
RUN_LOCK = JOBS / "lock"
BATCHES = JOBS / "batches"
CURRENT = "current"
"""The name of a job whose files keep their names when the settings change."""


def predictions(study: str) -> Path:
    """Returns the folder of a study's final predictions."""
    return FOLDER[study] / "predictions"


def bare(table: Path) -> Path:
    """Returns the file that holds a LaTeX table's tabular alone, without the float around it."""
    folder = RESULTS / "tables" if table.parent == RESULTS else table.parent
    return folder / "bare" / table.name


def table_files(table: Path) -> list[Path]:
    """Returns a table's LaTeX file, with its Markdown and its bare tabular."""
    return [table, table.with_suffix(".md"), bare(table)]


def store(name: str) -> Path:
    """Returns the file of one video's frames."""
    return Path(OUTPUT["extract_frames"].format(name=name))


def stretches_of(store: Path) -> Path:
    """Returns the file that holds the unusable stretches of one video's frames."""
    return RESULTS / "unusable" / f"{store.stem}.json"


def started(study: str) -> Path:
    """Returns the file that holds the name of the study's record, as it was last started."""
    return JOBS / f"{study}.started"


def job_file(rule: str, name: str) -> Path:
    """Returns the file that tells a job what to do."""
    return JOBS / rule / f"{name}.json"


def marker(rule: str, batch: str) -> Path:
    """Returns the file which says that all jobs of a batch are done."""
    return BATCHES / rule / f"{batch}.done"


def roster(study: str, name: str) -> Path:
    """Returns the file that lists a study's jobs, as its last run found them."""
    return job_file(study, name).with_suffix(".roster")


def log(rule: str, name: str) -> str:
    """Returns a job's log file."""
    return f"logs/{rule}.log" if name == CURRENT else f"logs/{rule}/{name}.log"


def benchmark(rule: str, name: str) -> str:
    """Returns the file in which Snakemake notes a job's time and memory."""
    return f"benchmarks/{rule}.tsv" if name == CURRENT else f"benchmarks/{rule}/{name}.tsv"
