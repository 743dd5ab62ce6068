SUMMARIES = [paths.METRICS, paths.INTERVALS, paths.DIFFERENCES, paths.VIDEOS]
EVALUATIONS = ["evaluate_linear", "evaluate_anomaly", "evaluate_matrix", "evaluate_controls"]


rule aggregate:
    """Every score in one file, with the intervals over patients and seeds."""
    input:
        scores=jobs.outputs(*EVALUATIONS, study="stride"),
        index=jobs.outputs("index_dataset", study="stride"),
        planned=jobs.stamp("stride"),
    output:
        [report(path, category="Numbers") for path in SUMMARIES],
    log:
        paths.log("aggregate"),
    benchmark:
        paths.benchmark("aggregate")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.study_file("stride"),
    shell:
        STAGE + "aggregate" + JOB


rule score_clinical:
    """Detections, false alarms, and scores by video, site and polyp."""
    input:
        SUMMARIES,
    output:
        report(paths.BREAKDOWN, category="Numbers"),
        report(paths.POLYPS, category="Numbers"),
        [report(path, category="Tables") for path in paths.table_files("clinical")],
    log:
        paths.log("score_clinical"),
    benchmark:
        paths.benchmark("score_clinical")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.study_file("stride"),
    shell:
        STAGE + "score_clinical" + JOB


rule write_tables:
    """LaTeX and Markdown, from metrics.csv."""
    input:
        SUMMARIES,
    output:
        [report(path, category="Tables") for path in paths.table_files(*paths.TABLES)],
        paths.MACROS,
    log:
        paths.log("write_tables"),
    benchmark:
        paths.benchmark("write_tables")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.study_file("stride"),
    shell:
        STAGE + "write_tables" + JOB


rule draw_figures:
    """A PDF for the paper and a PNG for the report."""
    input:
        SUMMARIES,
        projection=jobs.outputs("project_umap", study="stride"),
        encoders=jobs.outputs("pretrain", study="stride"),
        frames=jobs.outputs("extract_frames", study="stride"),
    output:
        [paths.figure(name) for name in paths.FIGURES],
        [report(paths.figure(name, ".png"), category="Figures") for name in paths.FIGURES],
    log:
        paths.log("draw_figures"),
    benchmark:
        paths.benchmark("draw_figures")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.study_file("stride"),
    shell:
        STAGE + "draw_figures" + JOB


rule write_report:
    """One self-contained page."""
    input:
        jobs.finals,
    output:
        paths.REPORT,
    log:
        paths.log("write_report"),
    benchmark:
        paths.benchmark("write_report")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.report_file(paths.REPORT),
    shell:
        STAGE + "write_report" + JOB
