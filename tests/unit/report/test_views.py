"""A table or a figure that does not apply is made only if it is asked for by name."""

import pytest

from support import outputs
from support.studies import NO_EXTRAS, planned, small, snakemake, would_run, write_sheet_study

ONE_STRIDE = small(
    {"controls": NO_EXTRAS["controls"]},
    strides=[1],
    pretrain=False,
    baselines=["colour"],
    evaluate={"tasks": ["polyp"], "probes": ["linear"]},
)


def views_of(plan):
    return {name for job in plan.finals for name in (*job.tables, *job.figures)}


def test_one_stride_has_no_matrix_and_no_stride_curve(here):
    write_sheet_study(here)
    one = planned(ONE_STRIDE)
    two = planned(ONE_STRIDE | {"strides": [1, 3]})
    assert views_of(two) - views_of(one) == {"matrix", "stride_curves", "frames"}
    assert two.of("evaluate_matrix") and not one.of("evaluate_matrix")
    assert not {"loss", "anomaly", "controls", "external", "low_shot", "layers"} & views_of(two)


@pytest.mark.slow
def test_a_view_is_made_by_name_and_goes_when_the_settings_change(tmp_path):
    write_sheet_study(tmp_path)
    matrix = outputs.table("matrix", ".md")
    snakemake(tmp_path, ONE_STRIDE, str(outputs.table("table1")), str(matrix))
    assert "There is no matrix" in (tmp_path / matrix).read_text()
    assert not (tmp_path / outputs.table("external")).exists()
    asked = would_run(tmp_path, ONE_STRIDE, str(matrix), str(outputs.figure("stride_curves")))
    assert asked == {"draw_named_figure": 1}

    snakemake(tmp_path, ONE_STRIDE | {"report": {"width": "column"}}, str(outputs.table("table1")))
    assert not (tmp_path / matrix).exists()
