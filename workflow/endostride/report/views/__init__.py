"""The tables and figures that any study can have, one file each."""
