"""Says which rows of the EndoSSL study are compared, and which comparison is the primary one.

A row is one encoder of the tables. Its family is "supervised", "frozen" or "msn", and its panel is
the ablation that it belongs to, if any. An `Address` names a row; with a task and a `protocol` (a
probe), it names one result. A `Pairing` sets two of them against each other. Its last field says
whether those differences are tested for significance ("all") or only shown ("none").
"""

from collections.abc import Iterator, Sequence

from endostride.config.endossl import EndoSslSettings
from endostride.study.address import Address, Comparison
from endostride.study.design import EncoderSpec, Pairing

HALF = 0.5
"""The paper claims that MSN needs only this share of the labels."""


def protocol_on_boxes(row: Address) -> str:
    """Returns the one probe by which Table 1 scores a row on polyp types, which label boxes."""
    return "finetune" if row.family == "supervised" else "linear"


def pairings(msn: EndoSslSettings, encoders: Sequence[EncoderSpec]) -> list[Pairing]:
    """Returns the first MSN row against each other row, and each ablation against its default."""
    running = [spec for spec in encoders if not spec.not_run]
    rows = list(dict.fromkeys(spec.row for spec in running))
    in_table1 = [row for row in rows if not row.panel]
    found: list[Pairing] = []
    ours = next((row for row in in_table1 if row.family == "msn"), None)
    if ours:
        others = [row for row in in_table1 if row != ours]
        supervised = [row for row in others if row.family == "supervised"]
        found += [Pairing(ours, other, "all") for other in others]
        found += [Pairing(_on_boxes(ours), _on_boxes(other), "all") for other in supervised]
        if supervised:
            own_specs = [spec for spec in running if spec.row == ours]
            found += _with_fewer_labels(own_specs, supervised[0])
    found += _of_ablations(msn, rows)
    return list(dict.fromkeys(found))


def _on_boxes(row: Address) -> Address:
    """Returns the address of a row's result on polyp types."""
    return row._replace(task="polyps", protocol=protocol_on_boxes(row))


def _with_fewer_labels(specs: Sequence[EncoderSpec], supervised: Address) -> Iterator[Pairing]:
    """Sets MSN with each share of the videos against the supervised row with all of them."""
    for spec in specs:
        subsets = spec.subsets[0] if spec.subsets else ()
        fractions = [subset.fraction for subset in subsets if not subset.is_shared]
        for fit in spec.fits:
            rival = {"linear": "finetune", "temporal": "temporal"}.get(fit.probe)
            if not rival:
                continue
            for fraction in fractions:
                yield Pairing(
                    spec.row._replace(task=fit.task, protocol=fit.probe, fraction=fraction),
                    supervised._replace(task=fit.task, protocol=rival),
                    "all" if fraction == HALF else "none",
                )


def _of_ablations(msn: EndoSslSettings, rows: Sequence[Address]) -> Iterator[Pairing]:
    """Sets each ablation against its panel's default, or else against the panel's first line."""
    for panel, variants in msn.panels.items():
        in_panel = [row for row in rows if row.panel == panel]
        if not in_panel:
            continue
        defaults = {variant.name for variant in variants if msn.is_default(variant)}
        reference = next((row for row in in_panel if row.encoder in defaults), in_panel[0])
        yield from (Pairing(row, reference, "none") for row in in_panel if row != reference)


def primary_candidates(compared: Sequence[Pairing], tasks: Sequence[str]) -> Iterator[Comparison]:
    """Yields what may be the primary comparison, the best first.

    The paper's own headline is MS-TCN on MSN, against the first supervised row.
    """
    for pairing in compared:
        if not pairing.first.task:
            cell = pairing.first._replace(task="phases", protocol="temporal")
            yield Comparison(cell, pairing.second)
    for pairing in compared:
        if pairing.first.task:
            yield Comparison(pairing.first, pairing.second)
            continue
        for task in tasks:
            yield Comparison(pairing.first._replace(task=task, protocol="linear"), pairing.second)
