job = jobs.of("pretrain", "{encoder}-{hash}/seed{seed}")


rule pretrain:
    """One cell of the grid. Its checkpoints are not outputs, so that they survive a retry.

    {encoder} is the method with its stride, such as videomae-stride30, or msn.
    """
    input:
        frames=job.input("frames"),
        index=job.input("index"),
        start=job.input("start"),
    output:
        card="results/encoders/{encoder}-{hash}/seed{seed}/encoder.json",
        weights="results/encoders/{encoder}-{hash}/seed{seed}/encoder.safetensors",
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


job = jobs.of("prepare_baseline", "{encoder}")


rule prepare_baseline:
    """Runs on the submit host, since it may fetch public weights."""
    input:
        weights=job.input("weights"),
    output:
        "results/baselines/{encoder}/encoder.json",
    log:
        job.log,
    benchmark:
        job.benchmark
    localrule: True
    threads: job.threads
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        job=job.file,
    shell:
        RUN


rule weights:
    """Target: fetch the public weights and stop."""
    input:
        jobs.outputs("prepare_baseline"),
    localrule: True


rule encoders:
    """Target: pre-train and stop."""
    input:
        jobs.outputs("pretrain"),
    localrule: True
