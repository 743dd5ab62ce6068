"""Writes methods.tex and references.bib, from what the study did. Each paragraph has a file."""
