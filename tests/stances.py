"""Each robot's stance is searched for once in a test run, since that is most of the time that loading it takes.

The key is every argument, so a changed robot is searched for afresh. Nothing is kept from one run to the next.
"""

import hashlib
import io
import os
import pickle
from pathlib import Path

from robotrl.files import write_whole
from robotrl_sim import models, shipped, stance
from robotrl_sim.importers import robot

FOLDER = "ROBOTRL_TEST_STANCES"


def _digest(*values):
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.fast = True  # the same bytes, whichever of the objects are shared
    pickler.dump(values)
    return hashlib.sha256(stream.getvalue()).hexdigest()


def remember_stances():
    """The workers and their forks share them, in the folder that `FOLDER` names in the environment."""

    def stand_up(model, notes, *args, **options):
        path = Path(os.environ[FOLDER], _digest(model, args, options))
        if not path.exists():
            own = []
            write_whole(path, pickle.dumps((stance.stand_up(model, own, *args, **options), own)))
        standing, own = pickle.loads(path.read_bytes())
        notes += own
        return standing

    for module in (models, shipped, robot):
        module.stand_up = stand_up
