# Snakemake finds this profile by itself, and lays it over any other one, key by key.
__use_yte__: true
__definitions__:
  - import os, sys
  - other_profile = "SNAKEMAKE_PROFILE" in os.environ or any(a.startswith("--profile") for a in sys.argv)
  - elsewhere = other_profile or any(a.startswith(("--executor", "-e")) for a in sys.argv)
  - from endostride.plan.gpus import visible_gpus

rerun-incomplete: true
# The default scheduler starts a solver for every decision, which costs more than short jobs do.
scheduler: greedy
# Beside a cluster profile, this would cap every job at the submit host's cores.
?if not other_profile:
  cores: all
# A job that waits for a GPU should not hold cores meanwhile.
?if not elsewhere and visible_gpus():
  resources:
    gpu: ?len(visible_gpus())
