"""The planner: it turns the `Design` of a study into jobs. `planner.py` is the place to start."""
