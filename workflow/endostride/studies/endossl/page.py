"""EndoSSL's part of the report."""

import math

from endostride.plan import paths
from endostride.report.page import SYNTHETIC, contact_sheets, picture, render
from endostride.report.results import Results
from endostride.report.table import bounds, number
from endostride.report.verdicts import primary_finding
from endostride.studies.endossl import tables
from endostride.studies.endossl.tables import TASK_NAMES, key_of, rows_of


def findings(results: Results) -> list[str]:
    sentences, probes = [SYNTHETIC] if results.synthetic else [], results.study.probes
    if results.primary:
        key, other = results.primary
        names = key.row.encoder, other.row.encoder
        what = (
            f"for {TASK_NAMES[key.task].lower()}, the F-F1 of {names[0]} ({probes[key.protocol]}) "
            f"minus that of {names[1]} ({probes[other.protocol]})"
        )
        sentences.append(primary_finding(results, what, names, "difference"))
    for task in results.indices:
        best: dict[str, tuple[float, str]] = {}
        for row in rows_of(results):
            for protocol, label in probes.items():
                interval = results.interval(key_of(row, task, protocol))
                if not math.isnan(interval.mean):
                    ends = "no interval" if math.isnan(interval.low) else bounds(interval)
                    told = f"{row.encoder}, {label}: {number(interval.mean)}, {ends}"
                    best[row.family] = max(best.get(row.family, (-1, "")), (interval.mean, told))
        if told := "; ".join(f"{family}: {text}" for family, (_, text) in best.items()):
            sentences.append(f"{TASK_NAMES[task]}, the highest test F-F1 of each family. {told}.")
    if len(results.config.msn.seeds) == 1:
        sentences.append("There is one seed, so no claim is made that one method beats another.")
    return sentences


def section(results: Results) -> str:
    warnings = [*results.study.warnings, *(w for i in results.indices.values() for w in i.warnings)]
    return render(
        "msn.html",
        title=results.data_name(),
        findings=findings(results),
        warnings=list(dict.fromkeys([*warnings, *tables.collapses(results)])),
        tables=[tables.table1(results), tables.scores_table(results), tables.table2(results)],
        figures={name: picture(paths.msn_figure(name, ".png")) for name in paths.MSN_FIGURES},
        data=[
            (
                f"{TASK_NAMES[name]}: {index.name}. {index.credit}",
                contact_sheets(results.study.tasks[name], index),
            )
            for name, index in results.indices.items()
        ],
    )
