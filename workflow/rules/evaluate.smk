# Each cell of a study has its own scores.parquet. Cells that take only seconds share a process, so
# one job here may stand for several, and is then named after the last of them.

job = jobs.of("evaluate_linear", "{encoder}/{hash}", study="stride")


rule evaluate_linear:
    """The linear probe of each task."""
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
        mem_mb=job.megabytes,
        runtime=job.minutes,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("evaluate_anomaly", "{encoder}/{hash}", study="stride")


rule evaluate_anomaly:
    """Euclidean and Mahalanobis distance from the negative training clips."""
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
        mem_mb=job.megabytes,
        runtime=job.minutes,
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
        mem_mb=job.megabytes,
        runtime=job.minutes,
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
        mem_mb=job.megabytes,
        runtime=job.minutes,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("evaluate_probe", "{encoder}/{hash}", study="stride")


rule evaluate_probe:
    """Any other probe on embeddings, such as your own."""
    input:
        embeddings=job.input("embeddings"),
        encoder=job.input("encoder"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/evaluations/other/{encoder}/{hash}/scores.parquet",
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


job = jobs.of("finetune", "{encoder}/{hash}")


rule finetune:
    """The probes that run the encoder themselves: fine-tuning, and the attentive probe."""
    input:
        encoder=job.input("encoder"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/evaluations/finetune/{encoder}/{hash}/scores.parquet",
    log:
        job.log,
    benchmark:
        job.benchmark
    threads: job.threads
    resources:
        mem_mb=job.megabytes,
        runtime=job.minutes,
        gpu=job.gpus,
    params:
        job=job.file,
        allocation=allocation,
    shell:
        RUN_ON_GPUS


job = jobs.of("train_temporal", "{encoder}/{hash}")


rule train_temporal:
    """A grid of MS-TCN trials."""
    input:
        embeddings=job.input("embeddings"),
        encoder=job.input("encoder"),
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        "results/evaluations/temporal/{encoder}/{hash}/scores.parquet",
    log:
        job.log,
    benchmark:
        job.benchmark
    threads: job.threads
    resources:
        mem_mb=job.megabytes,
        runtime=job.minutes,
        gpu=job.gpus,
    params:
        job=job.file,
        allocation=allocation,
    shell:
        RUN_ON_GPUS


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
        mem_mb=job.megabytes,
        runtime=job.minutes,
    params:
        job=job.file,
    shell:
        RUN
