# The main study's results. Which tables and figures there are depends on the study: each is a view
# in report/catalogue.py, which says when it applies.


def written(study, rule, category):
    """Returns a rule's outputs. Those that a browser can show also go into snakemake --report."""
    return [flagged(Path(file), category) for file in jobs.files(study, rule)]


def flagged(file, category):
    is_table = file.suffix == ".tex" and file.parent.name != "bare"
    if is_table or file.suffix in (".csv", ".md", ".png"):
        return report(str(file), category=category)
    return str(file)


job = jobs.of("aggregate", study="stride")


rule aggregate:
    """Every metric of the predictions in results/metrics.csv, with intervals and differences."""
    input:
        scores=job.input("scores"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        written("stride", "aggregate", "Numbers"),
    log:
        job.log,
    benchmark:
        job.benchmark
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("score_clinical", study="stride")


rule score_clinical:
    """Detections and false alarms, and results/breakdown.csv by video, site and polyp."""
    input:
        summaries=job.input("summaries"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        written("stride", "score_clinical", "Numbers"),
    log:
        job.log,
    benchmark:
        job.benchmark
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("write_tables", study="stride")


rule write_tables:
    """results/table1.tex and results/tables, with the macros and the methods."""
    input:
        summaries=job.input("summaries"),
        index=job.input("index"),
    output:
        written("stride", "write_tables", "Tables"),
    log:
        job.log,
    benchmark:
        job.benchmark
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("draw_figures", study="stride")


rule draw_figures:
    """results/figures: a PDF for the paper, and a PNG for the report."""
    input:
        summaries=job.input("summaries"),
        projection=job.input("projection"),
        encoders=job.input("encoders"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        written("stride", "draw_figures", "Figures"),
    log:
        job.log,
    benchmark:
        job.benchmark
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("write_named_table", "{name}", study="stride")


rule write_named_table:
    """A table that does not apply to this study. It is made only if it is asked for."""
    input:
        summaries=job.input("summaries"),
        index=job.input("index"),
    output:
        "results/tables/{name}.tex",
        "results/tables/{name}.md",
        "results/tables/bare/{name}.tex",
    log:
        job.log,
    benchmark:
        job.benchmark
    wildcard_constraints:
        name=jobs.other_views("stride", "table"),
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("draw_named_figure", "{name}", study="stride")


rule draw_named_figure:
    """A figure that does not apply to this study. It is made only if it is asked for."""
    input:
        summaries=job.input("summaries"),
        projection=job.input("projection"),
        encoders=job.input("encoders"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/figures/{name}.pdf",
        "results/figures/{name}.png",
    log:
        job.log,
    benchmark:
        job.benchmark
    wildcard_constraints:
        name=jobs.other_views("stride", "figure"),
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("write_report")


rule write_report:
    """One self-contained page."""
    input:
        parts=job.input("parts"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/report.html",
    log:
        job.log,
    benchmark:
        job.benchmark
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN
