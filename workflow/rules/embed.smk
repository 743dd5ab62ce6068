job = jobs.of("embed", "{encoder}/{hash}")


rule embed:
    """The output lists the folders beside it that were filled, a file per video."""
    input:
        encoder=job.input("encoder"),
        frames=job.input("frames"),
        index=job.input("index"),
        turn=job.input("turn"),
    output:
        "results/embeddings/{encoder}/{hash}.embedded",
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


job = jobs.of("embed_colour", "{encoder}/{hash}")


rule embed_colour:
    """As embed, for the baseline that needs no GPU."""
    input:
        encoder=job.input("encoder"),
        frames=job.input("frames"),
        index=job.input("index"),
    output:
        "results/embeddings/{encoder}/{hash}.measured",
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
