"""results/report.html: one file that needs nothing else."""

import base64
from collections.abc import Iterator

import numpy as np
import pandas as pd
import simplejpeg
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from endostride.data.images import resize
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.encoder import read_card
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_polyp_labels
from endostride.formats.results import read_results
from endostride.plan import paths
from endostride.report import msn_tables, paper_tables, review_tables
from endostride.report.findings import findings, msn_findings
from endostride.report.msn_results import MsnResults
from endostride.report.provenance import provenance
from endostride.report.results import Results
from endostride.report.summary import OURS
from endostride.report.table import Table, mean_and_sd, number

_CONTACT_FRAMES, _CONTACT_SIDE = 10, 96


_TEMPLATES = Environment(
    loader=PackageLoader("endostride.report"), autoescape=True, undefined=StrictUndefined
)


def render_page(stride: Results | None, msn: MsnResults | None) -> str:
    first = stride or msn
    assert first
    unused = {"msn"} if msn is None and "msn" not in first.study.config.baselines else set()
    if not any(results and results.study.splits_by_settings for results in (stride, msn)):
        unused.add("split")
    settings = first.study.config.model_dump(mode="json", exclude=unused)
    return _TEMPLATES.get_template("page.html").render(
        title=stride.data_name if stride else msn and msn.data_name(),
        sections=filter(None, [stride and _stride_section(stride), msn and _msn_section(msn)]),
        provenance=provenance(),
        config=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
    )


def render_contact_sheets(index: DatasetIndex) -> str:
    sheets = [(video, _contact_sheet(video)) for video in index.videos]
    section = _TEMPLATES.get_template("frames.html").render(index=index, sheets=sheets)
    return _TEMPLATES.get_template("page.html").render(
        title=index.name, sections=[section], provenance=provenance(), config=None
    )


def _msn_section(results: MsnResults) -> str:
    warnings = [*results.study.warnings, *(w for i in results.indices.values() for w in i.warnings)]
    return _TEMPLATES.get_template("msn.html").render(
        title=results.data_name(),
        findings=msn_findings(results),
        warnings=list(dict.fromkeys([*warnings, *msn_tables.collapses(results)])),
        tables=[
            msn_tables.table1(results),
            msn_tables.scores_table(results),
            msn_tables.table2(results),
        ],
        figures={
            n: _data_url(paths.msn_figure(n, ".png").read_bytes(), "png") for n in paths.MSN_FIGURES
        },
        data=[
            (
                f"{msn_tables.TASK_NAMES[task]}: {index.name}. {index.credit}",
                [(v, _contact_sheet(v)) for v in index.videos],
            )
            for task, index in results.indices.items()
        ],
    )


def _stride_section(results: Results) -> str:
    breakdown = read_results(paths.BREAKDOWN)
    tables = [
        paper_tables.table1(results),
        paper_tables.anomaly_table(results),
        review_tables.matrix_table(results),
        review_tables.baselines_table(results),
        review_tables.controls_table(results),
        review_tables.clinical_table(results, breakdown),
        review_tables.data_table(results),
        _training_table(results),
    ]
    if results.index.kind == "real-colon":
        tables.append(paper_tables.published_table(results))
    warnings = [*results.study.warnings, *results.index.warnings, *review_tables.too_short(results)]
    return _TEMPLATES.get_template("stride.html").render(
        title=results.data_name,
        findings=findings(results),
        warnings=list(dict.fromkeys(warnings)),
        tables={table.name: table for table in tables},
        breakdowns=list(_breakdown_tables(results, breakdown)),
        figures={n: _data_url(paths.figure(n, ".png").read_bytes(), "png") for n in paths.FIGURES},
        contact_sheets=[(video, _contact_sheet(video)) for video in results.index.videos],
    )


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _contact_sheet(video: IndexedVideo) -> list[tuple[str, str]]:
    store, polyp = FrameStore(video.store), read_polyp_labels(video.labels)
    positions = np.unique(np.linspace(0, len(store) - 1, _CONTACT_FRAMES).astype(int))
    return [
        (
            _data_url(simplejpeg.encode_jpeg(resize(frame, _CONTACT_SIDE), 75), "jpeg"),
            f"{store.times[position]:.1f} s"
            + ", polyp" * int(polyp[position] == 1)
            + ", excluded" * int(np.isnan(store.brightness[position])),
        )
        for position, frame in zip(positions, store.decode(positions), strict=True)
    ]


def _breakdown_tables(results: Results, breakdown: pd.DataFrame) -> Iterator[Table]:
    headings = {
        "polyps": "Polyps",
        "sensitivity": "Detected",
        "median_seconds_to_detection": "Median time\nto detection (s)",
        "false_alarms_per_minute": "False alarms\nper minute",
        "f1": "F1",
        "prevalence": "Prevalence",
        "f1_always_positive": "Always\n“polyp” F1",
        "auroc": "AUROC",
    }
    unseeded = ("polyps", "prevalence", "f1_always_positive")
    ours = breakdown[(breakdown["encoder"] == OURS) & (breakdown["protocol"] == "linear")]
    for by in ("video", "site", "size", "histology"):
        rows = ours[(ours["by"] == by) & ours["metric"].isin(list(headings))]
        metrics = [metric for metric in headings if metric in set(rows["metric"])]
        table = Table(by, f"Polyp probe by {by}.", [by.title(), *(headings[m] for m in metrics)])
        for stride, of_stride in rows.groupby("stride", sort=False):
            table.sections.append([[results.stride_name(stride)]])
            for group, seeds in of_stride.groupby("group", sort=False):
                cells = [group]
                for metric in metrics:
                    values = seeds.loc[seeds["metric"] == metric, "value"].to_numpy()
                    values = values[:1] if metric in unseeded else values
                    cells.append(mean_and_sd(values, 0 if metric == "polyps" else 2))
                table.sections[-1].append(cells)
        if reasons := sorted(set(rows["note"]) - {""}):
            table.note(f"Undefined where {'; or '.join(reasons)}.")
        if table.sections:
            yield table


def _training_table(results: Results) -> Table:
    rows = []
    for cell in results.study.cells:
        if cell.encoder == OURS and (measured := read_card(cell.folder).performance):
            rows.append(
                [
                    f"Stride {cell.stride}, seed {cell.seed}",
                    f"{measured['processes']} × {measured['device']}" + ", bf16" * measured["bf16"],
                    number(measured["clips_per_second"], 1),
                    f"{measured['data_wait_share']:.0%}",
                    *(number(measured[name], 0) for name in ("peak_host_mb", "peak_gpu_mb")),
                ]
            )
    header = ["Run", "Device", "Clips/s", "Waiting\nfor data", "Peak host\nMB", "Peak GPU\nMB"]
    return Table(
        "training", "Pre-training, as measured in each run's last attempt.", header, [rows]
    )
