"""What a robot is, free of any engine or bus: its model, its servos, its readings and its backend's contract."""
