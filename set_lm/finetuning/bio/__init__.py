"""Labelling spans of words: readers, windows, decoding and scores."""
