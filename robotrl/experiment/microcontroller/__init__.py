"""A drivable gait for a robot that has only a microcontroller."""
