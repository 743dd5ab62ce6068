"""The kinds of target, one file each. `config.parts.TARGET_KINDS` lists them.

A kind reads its labels, stores its predictions, and names its metrics and its trivial answer. Other
code asks a kind what it is like, and never what it is called. The plan imports these files at every
start, so they import pandas and scikit-learn only inside their functions.
"""
