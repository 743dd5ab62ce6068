"""Reads the settings of a study, and checks them before any job starts."""
