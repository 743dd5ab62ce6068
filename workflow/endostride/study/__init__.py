"""Turns the description of a study, its `Design`, into jobs. Start reading at `planner.py`."""
