# The results of the EndoSSL study, in results/msn. Its views are in presets/endossl/presentation.py.

job = jobs.of("write_msn_tables", study="msn")


rule write_msn_tables:
    """Every score in one file, the tables, the methods, and the predictions as text."""
    input:
        scores=job.input("scores"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        written("msn", "write_msn_tables", "EndoSSL"),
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


job = jobs.of("draw_msn_figures", study="msn")


rule draw_msn_figures:
    """A PDF for the paper, and a PNG for the report."""
    input:
        summaries=job.input("summaries"),
        encoders=job.input("encoders"),
        index=job.input("index"),
    output:
        written("msn", "draw_msn_figures", "EndoSSL"),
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


job = jobs.of("write_named_msn_table", "{name}", study="msn")


rule write_named_msn_table:
    """A table that does not apply to this study. It is made only if it is asked for."""
    input:
        summaries=job.input("summaries"),
        index=job.input("index"),
    output:
        "results/msn/{name}.tex",
        "results/msn/{name}.md",
        "results/msn/bare/{name}.tex",
    log:
        job.log,
    benchmark:
        job.benchmark
    wildcard_constraints:
        name=jobs.other_views("msn", "table"),
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("draw_named_msn_figure", "{name}", study="msn")


rule draw_named_msn_figure:
    """A figure that does not apply to this study. It is made only if it is asked for."""
    input:
        summaries=job.input("summaries"),
        encoders=job.input("encoders"),
        index=job.input("index"),
    output:
        "results/msn/{name}.pdf",
        "results/msn/{name}.png",
    log:
        job.log,
    benchmark:
        job.benchmark
    wildcard_constraints:
        name=jobs.other_views("msn", "figure"),
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("write_msn_report", study="msn")


rule write_msn_report:
    """The EndoSSL study alone, as one page."""
    input:
        parts=job.input("parts"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/msn/report.html",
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
