"""A gait that follows a command of velocity."""
