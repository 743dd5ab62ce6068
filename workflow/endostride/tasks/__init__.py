"""Defines what is predicted (a task), and from which clips, frames, boxes or videos (samples)."""
