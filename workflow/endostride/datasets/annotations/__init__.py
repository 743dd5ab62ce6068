"""Reads what annotation tools export for videos. Each format has a file of its own.

`reading.py` recognises a file's format. Its reader gives the records of `records.py`, which still
go by the tool's own clock and pixels. `datasets/sheet_exports.py` turns them into rows of a label
sheet.
"""
