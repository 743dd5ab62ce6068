rule download:
    """Runs on the submit host, since compute nodes may be offline."""
    input:
        jobs.inputs("download"),
    output:
        temp(paths.OUTPUT["download"]),
    log:
        paths.log("download"),
    benchmark:
        paths.benchmark("download")
    localrule: True
    threads: jobs.threads("download")
    resources:
        mem_mb=500,
        runtime=1440,
    params:
        job=jobs.file("download"),
    shell:
        STAGE + "download" + JOB


rule extract_frames:
    """One video into the frame store, once for all strides and seeds."""
    input:
        jobs.inputs("extract_frames"),
    output:
        paths.OUTPUT["extract_frames"],
    log:
        paths.log("extract_frames"),
    benchmark:
        paths.benchmark("extract_frames")
    threads: jobs.threads("extract_frames")
    resources:
        mem_mb=2000,
        runtime=240,
    params:
        job=jobs.file("extract_frames"),
    shell:
        STAGE + "extract_frames" + JOB


rule index_dataset:
    """Stores the labels, and checks the splits for shared footage."""
    input:
        jobs.inputs("index_dataset"),
    output:
        paths.OUTPUT["index_dataset"],
    log:
        paths.log("index_dataset"),
    benchmark:
        paths.benchmark("index_dataset")
    threads: jobs.threads("index_dataset")
    resources:
        mem_mb=4000,
        runtime=240,
    params:
        job=jobs.file("index_dataset"),
    shell:
        STAGE + "index_dataset" + JOB


rule write_contact_sheets:
    """A look at the stored frames, to check crops and masks."""
    input:
        index=jobs.outputs("index_dataset", study="stride"),
        planned=jobs.stamp("stride"),
    output:
        paths.CONTACT_SHEETS,
    log:
        paths.log("write_contact_sheets"),
    benchmark:
        paths.benchmark("write_contact_sheets")
    localrule: True
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        job=jobs.study_file("stride"),
    shell:
        STAGE + "write_contact_sheets" + JOB


rule frames:
    """Target: prepare the data and stop."""
    input:
        jobs.outputs("index_dataset"),
        [paths.CONTACT_SHEETS] if "stride" in jobs.studies else [],
    localrule: True
