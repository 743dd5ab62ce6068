"""Turns a study's predictions into scores, tables, figures and the HTML report."""
