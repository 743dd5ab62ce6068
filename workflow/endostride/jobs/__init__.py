"""Defines what a job is told, what its files are called, and how it records that it is done."""
