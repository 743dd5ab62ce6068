# snakemake --profile profiles/slurm --configfile study.yaml
# The lines marked SITE are the ones that a cluster may need (docs/cluster.md).
executor: slurm
jobs: 50                        # SITE: at most the number that you may have queued
local-cores: 2
latency-wait: 60
keep-going: true
retries: 3                      # a retry resumes from the last checkpoint
slurm-status-command: squeue    # sacct needs accounting, which can lag or be off
slurm-requeue: true
slurm-keep-successful-logs: true
slurm-logdir: logs/slurm

default-resources:
  mem_mb: 4000
  disk_mb: 1000                 # not sent to Slurm; without it, Snakemake sizes every input
  runtime: 60                   # minutes
  # slurm_account: my-account   # SITE
  # slurm_partition: my-cpus    # SITE

# Each job works out its own GPU, memory and time. A value here replaces that.
set-resources:
  pretrain:
    # slurm_partition: my-gpus  # SITE
    nodes: 1
    slurm_extra: "'--signal=TERM@120'"   # time to save before the limit
  embed:
    # slurm_partition: my-gpus  # SITE
    nodes: 1
  finetune:
    # slurm_partition: my-gpus  # SITE
    nodes: 1
    slurm_extra: "'--signal=TERM@120'"
  train_temporal:
    # slurm_partition: my-gpus  # SITE
    nodes: 1

# An evaluation takes a minute or so, so a few share each Slurm job.
groups:
  evaluate_linear: evaluate
  evaluate_anomaly: evaluate
  evaluate_matrix: evaluate
  evaluate_controls: evaluate
  evaluate_probe: evaluate
  probe_classes: evaluate
group-components:
  evaluate: 4
