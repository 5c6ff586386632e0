"""A second process that releases the servos when the first cannot."""
