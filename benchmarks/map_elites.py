"""A peer for `transfer`: intelligent trial and error (Cully, Clune, Tarapore and Mouret, Nature 521, 2015).

MAP-Elites fills a map of gaits in simulation, by the share of the time that each foot is down. On the robot, Bayesian
optimisation picks cells, with the map's scores as its prior mean. The kernel (Matérn 5/2, length 0.4), the noise and
the upper bound's weight are the paper's; its scores are in m/s too.
"""

import numpy as np
from scipy.spatial.distance import cdist

from robotrl import Ending, Proposal, Searcher
from robotrl.episode import tempered
from robotrl.learn.gaussian_process import matern
from robotrl.options import Options
from robotrl.rollout.executors import Job, run_jobs
from robotrl.safety.heat import discounted

BINS, BATCH = 10, 64  # finer than the paper's five, since four legs have fewer cells than six
LENGTH, NOISE, KAPPA = 0.4, 0.001, 0.05


def filled(experiment, trials, seed):
    """Rows of a score, each foot's share and the parameters. It is seeded with the trained policy."""
    rng, parameters, cells = np.random.default_rng(seed), experiment.policy.parameters, {}
    allowed, start = experiment.searcher().problem.current_ratio, parameters.to_cube(parameters.start)
    with experiment.rollout() as rollout:
        for number in range(trials // BATCH):
            if number < 4:
                points = np.vstack([start, rng.normal(start, 0.25, (BATCH - 1, len(start)))])
            else:
                elites = np.array([row[-len(start) :] for row in cells.values()])
                one, other = elites[rng.integers(len(elites), size=(2, BATCH))]
                # Vassiliades and Mouret's directional variation, which fills a map sooner than the paper's mutation.
                points = one + rng.normal(0, 0.03, one.shape) + rng.normal(0, 0.2, (BATCH, 1)) * (other - one)
            points = points.clip(0, 1)
            jobs = [Job(Proposal(parameters.from_cube(p)), (seed, number, n)) for n, p in enumerate(points)]
            for point, episode in zip(points, run_jobs(rollout, jobs), strict=True):
                if episode.ending is Ending.FINISHED:
                    down, score = episode.trace["contact"].mean(axis=0), discounted(episode, allowed).score
                    cell = tuple(np.rint(down * BINS))
                    if cell not in cells or score > cells[cell][0]:
                        cells[cell] = np.concatenate([[score], down, point])
    return np.array(list(cells.values()))


class TrialAndErrorOptions(Options):
    map: str


class TrialAndError(Searcher):
    Options = TrialAndErrorOptions

    def __init__(self, problem, options):
        super().__init__(problem, options)
        self._prior, self._places, self._points = np.split(
            np.load(options.map), [1, -len(self.centre)], axis=1
        )
        self._tried, self._scores = [], []

    def ask(self, rng):
        mean, variance = self._prior[:, 0], 1.0
        if self._tried:
            cross = matern(cdist(self._places[self._tried], self._places) / LENGTH)[0]
            weights = np.linalg.solve(cross[:, self._tried] + NOISE * np.eye(len(cross)), cross)
            mean = mean + (self._scores - mean[self._tried]) @ weights
            variance = 1 - (weights * cross).sum(axis=0)
        self._tried.append(int((mean + KAPPA * np.sqrt(abs(variance))).argmax()))
        return self.propose([self._points[self._tried[-1]]])

    def tell(self, episodes):
        self._scores += tempered(episodes, 0.0).tolist()
        self.centre = self._points[self._tried[int(np.argmax(self._scores))]]
