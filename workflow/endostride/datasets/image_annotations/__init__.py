"""Reads what annotation tools export for still images."""
