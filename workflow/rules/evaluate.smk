# Each fit of a probe has a folder in results/evaluations, with its scores.parquet and predictions.
#
# These rules fit probes on stored embeddings. They differ only in name, so that each can be forced
# with -R, or be given resources of its own:
#
#   evaluate_linear    the linear probe of each task
#   evaluate_anomaly   the Euclidean and the Mahalanobis distance from the negative training clips
#   evaluate_matrix    one encoder at every stride, on shared clip centres and labels
#   evaluate_controls  diagnostics for leakage, chance and shortcuts
#   evaluate_probe     any other probe, such as your own
#   probe_classes      EndoSSL's linear probe, for phases or polyp types
#
# A fit takes seconds, so a job is a batch of them. Its output is a marker that lists them.

for rule_name in paths.PROBES_ON_VECTORS:
    job = jobs.of(rule_name, "{batch}")

    rule:
        name:
            rule_name
        input:
            embeddings=job.input("embeddings"),
            encoder=job.input("encoder"),
            index=job.input("index"),
            frames=job.missing_frames,
        output:
            f"results/jobs/batches/{rule_name}/{{batch}}.done",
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
        turn=job.input("turn"),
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
    priority: -1
    threads: job.threads
    resources:
        mem_mb=job.megabytes,
        runtime=job.minutes,
    params:
        job=job.file,
    shell:
        RUN
