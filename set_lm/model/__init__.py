"""Config, encoder and heads. Imports nothing else of the package."""
