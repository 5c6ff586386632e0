"""What a user does to a robot before a run, and to stop one. None of it moves a servo."""
