# From endoscopy video to tables and figures. The settings are in config.yaml.

import shlex
import sys

from endostride.plan import paths
from endostride.plan.binding import Binding, allocation

# Not a parameter, since a new virtual environment would then rerun every job.
STAGE = shlex.quote(sys.executable) + " -m endostride.stages "
JOB = " {params.job:q} --log {log:q} --threads {threads}"

jobs = Binding(workflow, config)


rule all:
    default_target: True
    input:
        jobs.finals,
        paths.REPORT,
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
