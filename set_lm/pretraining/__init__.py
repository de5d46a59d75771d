"""Masked language modelling (MLM) and next-sentence prediction (NSP) on a prepared corpus."""
