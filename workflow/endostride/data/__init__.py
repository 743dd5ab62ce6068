"""Decoding, clip sampling and augmentation."""
