"""Several processes, on one machine or many, that share a run's work."""
