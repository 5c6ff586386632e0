"""Ball in cup by a model that is fitted to the trials: the arm's lag, and a point mass on a string."""
