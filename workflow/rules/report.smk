def shown(category, pattern, **names):
    """Outputs that also go into snakemake --report."""
    return [report(path, category=category) for path in expand(pattern, **names)]


job = jobs.of("aggregate", study="stride")


rule aggregate:
    """Every metric of the predictions in one file, with the intervals over patients and seeds."""
    input:
        scores=job.input("scores"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        shown("Numbers", "results/{n}.csv", n=[*paths.SUMMARIES, "videos"]),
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
    """Detections, false alarms, and scores by video, site and polyp."""
    input:
        summaries=job.input("summaries"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        shown("Numbers", "results/{n}.csv", n=["breakdown", "polyps"]),
        shown("Tables", "results/tables/clinical.{s}", s=["tex", "md"]),
        "results/tables/bare/clinical.tex",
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
    """LaTeX and Markdown, from metrics.csv."""
    input:
        summaries=job.input("summaries"),
        index=job.input("index"),
    output:
        shown("Tables", "results/table1.{s}", s=["tex", "md"]),
        shown("Tables", "results/tables/{n}.{s}", n=paths.TABLES[1:], s=["tex", "md"]),
        expand("results/tables/bare/{n}.tex", n=paths.TABLES),
        "results/macros.tex",
        "results/methods.tex",
        "results/references.bib",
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
    """A PDF for the paper and a PNG for the report."""
    input:
        summaries=job.input("summaries"),
        projection=job.input("projection"),
        encoders=job.input("encoders"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        expand("results/figures/{n}.pdf", n=paths.FIGURES),
        shown("Figures", "results/figures/{n}.png", n=paths.FIGURES),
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
