"""What stands beside a score: its baselines and its interval."""
