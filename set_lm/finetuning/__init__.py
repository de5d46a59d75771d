"""Fine-tuning: read labelled data, train once for each learning rate and seed, and keep the best model."""
