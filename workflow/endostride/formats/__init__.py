"""One reader and one writer for each stored format."""
