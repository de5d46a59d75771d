"""From documents to token+tag shards. No torch."""
