"""The grid: which jobs exist, what identifies them and where their files go."""
