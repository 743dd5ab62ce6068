"""What a job is told, what its files are called, and whether it has to run."""
