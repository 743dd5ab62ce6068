"""Defines EndoSSL, the study of Hirsch et al. (2023): MSN on surgical phases and polyp types."""
