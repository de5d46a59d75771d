"""What a model can be asked to do. Each task owns its encoding, loss, decoding and scores."""
