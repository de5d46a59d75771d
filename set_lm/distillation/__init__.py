"""Training a small model on the answers of a fine-tuned teacher."""
