"""Starts a run: it plans each study, answers Snakemake's rules, and keeps the results folder."""
