job = jobs.of("evaluate_linear", "{encoder}/{hash}", study="stride")


rule evaluate_linear:
    """The polyp and brightness probes of Table 1."""
    input:
        embeddings=job.input("embeddings"),
        encoder=job.input("encoder"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/evaluations/linear/{encoder}/{hash}/scores.parquet",
    log:
        job.log,
    benchmark:
        job.benchmark
    threads: job.threads
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("evaluate_anomaly", "{encoder}/{hash}", study="stride")


rule evaluate_anomaly:
    """Euclidean and Mahalanobis distance from the healthy training clips."""
    input:
        embeddings=job.input("embeddings"),
        encoder=job.input("encoder"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/evaluations/anomaly/{encoder}/{hash}/scores.parquet",
    log:
        job.log,
    benchmark:
        job.benchmark
    threads: job.threads
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("evaluate_matrix", "{encoder}/{hash}", study="stride")


rule evaluate_matrix:
    """One encoder at every stride, on shared clip centres and labels."""
    input:
        embeddings=job.input("embeddings"),
        encoder=job.input("encoder"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/evaluations/matrix/{encoder}/{hash}/scores.parquet",
    log:
        job.log,
    benchmark:
        job.benchmark
    threads: job.threads
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("evaluate_controls", "{encoder}/{hash}", study="stride")


rule evaluate_controls:
    """Diagnostics for leakage, chance and shortcuts."""
    input:
        embeddings=job.input("embeddings"),
        encoder=job.input("encoder"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/evaluations/controls/{encoder}/{hash}/scores.parquet",
    log:
        job.log,
    benchmark:
        job.benchmark
    threads: job.threads
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("project_umap", "umap-{hash}", study="stride")


rule project_umap:
    """Slow to start, so it is one job, and no table waits for it."""
    input:
        embeddings=job.input("embeddings"),
        encoders=job.input("encoders"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/projections/umap-{hash}.parquet",
    log:
        job.log,
    benchmark:
        job.benchmark
    threads: job.threads
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN
