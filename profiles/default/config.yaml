# Snakemake finds this profile by itself, and lays it over any other one, key by key.
__use_yte__: true
__definitions__:
  - import argparse, os, sys
  - other_profile = "SNAKEMAKE_PROFILE" in os.environ or any(a.startswith("--profile") for a in sys.argv)
  - flags = argparse.ArgumentParser(add_help=False)
  - flags.add_argument("--executor", "-e", nargs="?", default="local")
  - executor = flags.parse_known_args(sys.argv[1:])[0].executor
  - elsewhere = other_profile or executor not in ("local", "dryrun", "touch")
  - from endostride.jobs.gpus import visible_gpus
  - from endostride.running.adapter.profiles import unstated_on_a_cluster
  - unstated = unstated_on_a_cluster(sys.argv[1:], "retries", "latency_wait") if elsewhere else []

rerun-incomplete: true
# The default scheduler starts a solver for every decision, which costs more than short jobs do.
scheduler: greedy
# On a cluster, this would cap every job at the submit host's cores.
?if not elsewhere:
  cores: all
# A cluster can end a job that has no fault, and its files can be slow to appear on the submit host.
?if "retries" in unstated:
  retries: 3
?if "latency_wait" in unstated:
  latency-wait: 60
# A job that waits for a GPU should not hold cores meanwhile.
?if not elsewhere and visible_gpus():
  resources:
    gpu: ?len(visible_gpus())
