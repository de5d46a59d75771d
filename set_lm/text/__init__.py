"""From text to sentences, words, tags and ids. Exports carry these files, so they import nothing else of set-lm."""
