"""Text to sentences, words, tags and ids. Imports neither torch nor the rest of the package."""
