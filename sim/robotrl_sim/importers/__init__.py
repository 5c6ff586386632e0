"""Users' robot files, read into a RobotModel."""
