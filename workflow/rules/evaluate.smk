rule evaluate_linear:
    """The polyp and brightness probes of Table 1."""
    input:
        jobs.inputs("evaluate_linear"),
    output:
        paths.OUTPUT["evaluate_linear"],
    log:
        paths.log("evaluate_linear"),
    benchmark:
        paths.benchmark("evaluate_linear")
    threads: jobs.threads("evaluate_linear")
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=jobs.file("evaluate_linear"),
    shell:
        STAGE + "evaluate" + JOB


rule evaluate_anomaly:
    """Euclidean and Mahalanobis distance from the healthy training clips."""
    input:
        jobs.inputs("evaluate_anomaly"),
    output:
        paths.OUTPUT["evaluate_anomaly"],
    log:
        paths.log("evaluate_anomaly"),
    benchmark:
        paths.benchmark("evaluate_anomaly")
    threads: jobs.threads("evaluate_anomaly")
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=jobs.file("evaluate_anomaly"),
    shell:
        STAGE + "evaluate" + JOB


rule evaluate_matrix:
    """One encoder at every stride, on shared clip centres and labels."""
    input:
        jobs.inputs("evaluate_matrix"),
    output:
        paths.OUTPUT["evaluate_matrix"],
    log:
        paths.log("evaluate_matrix"),
    benchmark:
        paths.benchmark("evaluate_matrix")
    threads: jobs.threads("evaluate_matrix")
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=jobs.file("evaluate_matrix"),
    shell:
        STAGE + "evaluate" + JOB


rule evaluate_controls:
    """Diagnostics for leakage, chance and shortcuts."""
    input:
        jobs.inputs("evaluate_controls"),
    output:
        paths.OUTPUT["evaluate_controls"],
    log:
        paths.log("evaluate_controls"),
    benchmark:
        paths.benchmark("evaluate_controls")
    threads: jobs.threads("evaluate_controls")
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=jobs.file("evaluate_controls"),
    shell:
        STAGE + "evaluate" + JOB


rule project_umap:
    """Slow to start, so it is one job, and no table waits for it."""
    input:
        jobs.inputs("project_umap"),
    output:
        paths.OUTPUT["project_umap"],
    log:
        paths.log("project_umap"),
    benchmark:
        paths.benchmark("project_umap")
    threads: jobs.threads("project_umap")
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=jobs.file("project_umap"),
    shell:
        STAGE + "project_umap" + JOB
