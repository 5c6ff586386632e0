"""Adapters from a robot, its scene and its servos' MotorDrive to a physics engine."""
