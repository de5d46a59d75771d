"""Running a trained model on new text."""
