"""Brings the stored work of earlier releases up to date."""
