"""Taking a trained model elsewhere, and bringing in an adapter from elsewhere."""
