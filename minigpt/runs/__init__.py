"""A run's folder and checkpoints, loading, and export."""
