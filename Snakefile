# From endoscopy video to tables and figures. The settings are in config.yaml.
#
# In the rules, {hash} stands for the settings and data that a file is made from, and {encoder} for
# an encoder's folder, such as videomae-stride30-3fa9c1d2e4/seed0. The plan lists each job's inputs,
# and decides which jobs are due (docs/extending.md).

import shlex
import sys
from pathlib import Path

from endostride.jobs import paths
from endostride.running.binding import Binding, allocation

# Without exec, bash before version 5 stays as the parent, and SIGTERM ends it before the job has saved.
RUN = (
    "exec "
    + shlex.quote(sys.executable)
    + " -m endostride.stages {params.job:q} --log {log:q} --threads {threads}"
)
RUN_ON_GPUS = RUN + " {params.allocation:q}"

jobs = Binding(workflow, config)


rule all:
    default_target: True
    input:
        tables_and_figures=jobs.finals,
        report="results/report.html",
        lost=jobs.lost,
    localrule: True


include: "workflow/rules/frames.smk"
include: "workflow/rules/pretrain.smk"
include: "workflow/rules/embed.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/msn.smk"


onstart:
    jobs.started()


onsuccess:
    jobs.finished()
