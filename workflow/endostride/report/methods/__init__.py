"""The methods section of a paper, written from what the study did."""
