"""Defines the kinds of target, one in each file. `config.parts.TARGET_KINDS` lists them.

A kind reads its labels, stores its predictions, and names its metrics and its best constant answer.
Other code asks a kind what it is like, and never what it is called. Every run imports these files
while it plans its jobs, so they import pandas and scikit-learn only inside their functions.
"""
