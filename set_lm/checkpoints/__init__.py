"""Finding, loading and saving a model and its tokenizer."""
