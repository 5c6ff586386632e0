"""Skills: their one file format, the variables that they see, and the movement that a demonstration teaches."""
