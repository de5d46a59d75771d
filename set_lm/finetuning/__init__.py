"""GLUE, classification of your own files, BIO parsing and comparison."""
