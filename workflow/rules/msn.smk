job = jobs.of("probe_classes", "{encoder}/{hash}", study="msn")


rule probe_classes:
    """A linear probe for phases or polyp types."""
    input:
        embeddings=job.input("embeddings"),
        encoder=job.input("encoder"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/evaluations/classes/{encoder}/{hash}/scores.parquet",
    log:
        job.log,
    benchmark:
        job.benchmark
    threads: job.threads
    resources:
        mem_mb=job.megabytes,
        runtime=job.minutes,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("write_msn_tables", study="msn")


rule write_msn_tables:
    """Every score in one file, the tables, and the predictions as text."""
    input:
        scores=job.input("scores"),
        encoders=job.input("encoders"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        shown("EndoSSL", "results/msn/{n}.csv", n=paths.SUMMARIES),
        shown("EndoSSL", "results/msn/{n}.{s}", n=paths.MSN_TABLE_NAMES, s=["tex", "md"]),
        expand("results/msn/bare/{n}.tex", n=paths.MSN_TABLE_NAMES),
        "results/msn/macros.tex",
        "results/msn/methods.tex",
        "results/msn/references.bib",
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
    """A PDF for the paper and a PNG for the report."""
    input:
        summaries=job.input("summaries"),
        index=job.input("index"),
    output:
        expand("results/msn/{n}.pdf", n=paths.MSN_FIGURES),
        shown("EndoSSL", "results/msn/{n}.png", n=paths.MSN_FIGURES),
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
