"""The names of a data set's splits."""

TRAIN, VALIDATION, TEST = "train", "validation", "test"
