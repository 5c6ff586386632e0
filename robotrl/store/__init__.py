"""A run's folder, its journal and their formats."""
