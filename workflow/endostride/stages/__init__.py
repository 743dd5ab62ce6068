"""One thin module per rule: read, call, write."""
