job = jobs.of("download", "{video}-{hash}")


rule download:
    """Runs on the submit host, since compute nodes may be offline."""
    input:
        turn=job.input("turn"),
    output:
        temp("results/downloads/{video}-{hash}.done"),
    log:
        job.log,
    benchmark:
        job.benchmark
    localrule: True
    threads: job.threads
    resources:
        mem_mb=500,
        runtime=1440,
    params:
        job=job.file,
    shell:
        RUN


job = jobs.of("extract_frames", "{batch}")


rule extract_frames:
    """Stores a video as results/frames/{video}-{hash}.arrow, once for all strides and seeds.

    A job is a batch of several short videos, or of one long one. Its output lists them.
    """
    input:
        archive=job.input("archive"),
    output:
        "results/jobs/batches/extract_frames/{batch}.done",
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


job = jobs.of("index_dataset", "{dataset}-{hash}")


rule index_dataset:
    """Stores the labels in results/labels, and checks the splits for shared footage."""
    input:
        frames=job.input("frames"),
        annotations=job.input("annotations"),
    output:
        "results/datasets/{dataset}-{hash}.json",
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


job = jobs.of("write_contact_sheets", study="stride")


rule write_contact_sheets:
    """A look at the stored frames, to check crops and masks; and their unusable stretches."""
    input:
        index=job.input("index"),
        frames=job.missing_frames,
    output:
        jobs.files("stride", "write_contact_sheets"),
    log:
        job.log,
    benchmark:
        job.benchmark
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=job.file,
    shell:
        RUN


rule frames:
    """Target: prepare the data and stop."""
    input:
        frames=jobs.outputs("extract_frames"),
        index=jobs.outputs("index_dataset"),
        sheets=jobs.outputs("write_contact_sheets"),
    localrule: True
