"""Reading options and presets, and what their defaults were in earlier releases."""
