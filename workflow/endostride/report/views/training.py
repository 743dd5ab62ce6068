"""Makes the page's table of how fast each pre-training ran, and how much memory it took.

The numbers come from each run's card: the description that is stored beside its weights.
"""

from endostride.formats.encoder import read_card
from endostride.report.results import Results
from endostride.report.table import Table, number


def page(results: Results) -> list[Table]:
    """Returns a table with a row for each run, or nothing if no run was measured."""
    rows = []
    for row, folders in results.study.own_encoders().items():
        for folder, entry in folders.items():
            measured = read_card(folder).performance
            if not measured:
                continue
            run = f"{results.name(row)}, seed {entry.seed}"
            if entry.fold:
                run += f", fold {entry.fold}"
            precision = "bf16" if measured["bf16"] else measured.get("precision", "float32")
            rows.append(
                [
                    run,
                    f"{measured['processes']} × {measured['device']}, {precision}",
                    number(measured["clips_per_second"], 1),
                    f"{measured['data_wait_share']:.0%}",
                    number(measured["peak_host_mb"], 0),
                    number(measured["peak_gpu_mb"], 0),
                ]
            )
    if not rows:
        return []
    header = ["Run", "Device", "Samples/s", "Waiting\nfor data", "Peak host\nMB", "Peak GPU\nMB"]
    caption = "Pre-training, as measured in each run's last attempt."
    return [Table("training", caption, header, [rows])]
