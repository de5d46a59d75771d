"""The config, the encoder and the heads. Exports carry these files, so they import nothing else of set-lm."""
