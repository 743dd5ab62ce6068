"""Holds all that knows of earlier releases, but for the readers of files that travel alone.

- `receipts` keeps finished work that has no receipt, the file which says that a job is done. It
  alone writes, when a run begins.
- `study_records` and `primaries` read what an earlier run recorded of its study.
- `misread_stores`, `misimports`, `reread_labels` and `recordings` find stored work that was made
  wrongly, with the help of `misread_frames` and `misread_weights`. Each verdict is kept in
  results/names.json, so that the work is examined only once.
- `grey_images` keeps new fine-tunings like those that a study has stored.
"""
