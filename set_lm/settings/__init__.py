"""The settings of jobs: their types, their defaults and their presets."""
