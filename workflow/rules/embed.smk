rule embed:
    """The output lists the folders that were filled, a file per video."""
    input:
        jobs.inputs("embed"),
    output:
        paths.OUTPUT["embed"],
    log:
        paths.log("embed"),
    benchmark:
        paths.benchmark("embed")
    threads: jobs.threads("embed")
    resources:
        mem_mb=16000,
        runtime=240,
        gpu=jobs.gpus("embed"),
    params:
        job=jobs.file("embed"),
        allocation=allocation,
    shell:
        STAGE + "embed" + JOB + " {params.allocation:q}"


rule embed_colour:
    """As embed, for the baseline that needs no GPU."""
    input:
        jobs.inputs("embed_colour"),
    output:
        paths.OUTPUT["embed_colour"],
    log:
        paths.log("embed_colour"),
    benchmark:
        paths.benchmark("embed_colour")
    threads: jobs.threads("embed_colour")
    resources:
        mem_mb=4000,
        runtime=240,
    params:
        job=jobs.file("embed_colour"),
    shell:
        STAGE + "embed" + JOB
