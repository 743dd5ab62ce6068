"""The work of the workflow's rules, with one module for each stage.

A stage has `run(file, allocation)`. It reads the job that is described in `file`, calls the rest of
the package with the threads and GPUs in `allocation`, and writes the job's outputs.
"""
