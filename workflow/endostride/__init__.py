"""Benchmarks for self-supervised learning on endoscopy video."""

from endostride.errors import StudyError

__all__ = ["StudyError"]
