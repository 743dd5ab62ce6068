"""Defines the main study. With the stride paper's settings, it also has that paper's tables."""
