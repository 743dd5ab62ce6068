MSN_SUMMARIES = [paths.MSN_METRICS, paths.MSN_INTERVALS, paths.MSN_TRIALS]


rule probe_classes:
    """A linear probe for phases or polyp types."""
    input:
        jobs.inputs("probe_classes"),
    output:
        paths.OUTPUT["probe_classes"],
    log:
        paths.log("probe_classes"),
    benchmark:
        paths.benchmark("probe_classes")
    threads: jobs.threads("probe_classes")
    resources:
        mem_mb=8000,
        runtime=60,
    params:
        job=jobs.file("probe_classes"),
    shell:
        STAGE + "probe_classes" + JOB


rule finetune:
    """A grid of end-to-end trials. Each resumes from its own checkpoints."""
    input:
        jobs.inputs("finetune"),
    output:
        paths.OUTPUT["finetune"],
    log:
        paths.log("finetune"),
    benchmark:
        paths.benchmark("finetune")
    threads: jobs.threads("finetune")
    resources:
        mem_mb=32000,
        runtime=240,
        gpu=jobs.gpus("finetune"),
    params:
        job=jobs.file("finetune"),
        allocation=allocation,
    shell:
        STAGE + "finetune" + JOB + " {params.allocation:q}"


rule train_temporal:
    """A grid of MS-TCN trials."""
    input:
        jobs.inputs("train_temporal"),
    output:
        paths.OUTPUT["train_temporal"],
    log:
        paths.log("train_temporal"),
    benchmark:
        paths.benchmark("train_temporal")
    threads: jobs.threads("train_temporal")
    resources:
        mem_mb=16000,
        runtime=240,
        gpu=jobs.gpus("train_temporal"),
    params:
        job=jobs.file("train_temporal"),
        allocation=allocation,
    shell:
        STAGE + "train_temporal" + JOB + " {params.allocation:q}"


rule write_msn_tables:
    """Every score in one file, the tables, and the predictions as text."""
    input:
        scores=jobs.outputs("probe_classes", "finetune", "train_temporal", study="msn"),
        index=jobs.outputs("index_dataset", study="msn"),
        planned=jobs.stamp("msn"),
    output:
        [report(path, category="EndoSSL") for path in MSN_SUMMARIES + paths.MSN_TABLES],
    log:
        paths.log("write_msn_tables"),
    benchmark:
        paths.benchmark("write_msn_tables")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.study_file("msn"),
    shell:
        STAGE + "write_msn_tables" + JOB


rule draw_msn_figures:
    """A PDF for the paper and a PNG for the report."""
    input:
        MSN_SUMMARIES,
    output:
        [paths.msn_figure(name) for name in paths.MSN_FIGURES],
        [report(paths.msn_figure(n, ".png"), category="EndoSSL") for n in paths.MSN_FIGURES],
    log:
        paths.log("draw_msn_figures"),
    benchmark:
        paths.benchmark("draw_msn_figures")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.study_file("msn"),
    shell:
        STAGE + "draw_msn_figures" + JOB


rule write_msn_report:
    """The EndoSSL study alone, as one page."""
    input:
        MSN_SUMMARIES,
        [paths.msn_figure(name, ".png") for name in paths.MSN_FIGURES],
    output:
        paths.MSN_REPORT,
    log:
        paths.log("write_msn_report"),
    benchmark:
        paths.benchmark("write_msn_report")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.report_file(paths.MSN_REPORT, "msn"),
    shell:
        STAGE + "write_report" + JOB
