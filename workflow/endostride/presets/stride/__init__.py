"""The main study, with the tables of the stride paper."""
