"""System identification: fit the simulator to a servo's bench logs, or to a whole robot."""
