"""Judging models: BLiMP, and comparisons of grammar variants."""
