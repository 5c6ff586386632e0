"""Read a user's URDF into a RobotModel, auditing it on the way."""
