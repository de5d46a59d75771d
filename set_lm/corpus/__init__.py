"""From documents to shards of tokens and tags. Nothing here imports torch."""
