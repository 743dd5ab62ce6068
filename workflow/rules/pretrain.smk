rule pretrain:
    """One encoder. Its checkpoints are not outputs, so that they survive a retry."""
    input:
        jobs.inputs("pretrain"),
    output:
        card=paths.OUTPUT["pretrain"],
        weights=paths.ENCODER_WEIGHTS,
    log:
        paths.log("pretrain"),
    benchmark:
        paths.benchmark("pretrain")
    threads: jobs.threads("pretrain")
    resources:
        mem_mb=32000,
        runtime=240,
        gpu=jobs.gpus("pretrain"),
    params:
        job=jobs.file("pretrain"),
        allocation=allocation,
    shell:
        STAGE + "pretrain" + JOB + " {params.allocation:q}"


rule prepare_baseline:
    """Runs on the submit host, since it may fetch public weights."""
    input:
        jobs.inputs("prepare_baseline"),
    output:
        paths.OUTPUT["prepare_baseline"],
    log:
        paths.log("prepare_baseline"),
    benchmark:
        paths.benchmark("prepare_baseline")
    localrule: True
    threads: jobs.threads("prepare_baseline")
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        job=jobs.file("prepare_baseline"),
    shell:
        STAGE + "prepare_baseline" + JOB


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
