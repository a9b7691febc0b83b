"""Train an agent of your own through Gymnasium, then run it as a policy, simulated or on containers.

python examples/own_agent.py agent.npy
testbed simulate demo --policy examples/own_agent.py:LinearAgent --weights agent.npy --out results/own
"""

import sys

import numpy as np

from testbed import AgentPolicy, Environment


def best_node(vector, observation, mask):
    """The observation has a row per node. The agent scores each with one vector."""
    return np.where(mask, observation @ vector, -np.inf).argmax()


class LinearAgent(AgentPolicy):
    def setup(self, cluster):
        self.vector = np.load(self.weights)

    def act(self, observation, mask):
        return best_node(self.vector, observation, mask)


def play(environment, vector, seed):
    observation, _ = environment.reset(seed=seed)
    total, over = 0.0, False
    while not over:
        action = best_node(vector, observation, environment.action_masks())
        observation, reward, over, _, _ = environment.step(action)
        total += reward
    return total


def train(rounds=6, tries=16):
    """The cross-entropy method: try vectors around the mean, and move it to the best quarter of them."""
    environment, rng = Environment("demo"), np.random.default_rng(1)
    mean = np.zeros(environment.observation_space.shape[1])
    for number in range(rounds):
        vectors = rng.normal(mean, 1 / (number + 1), (tries, len(mean)))
        totals = [play(environment, vector, seed=1000 + number) for vector in vectors]
        mean = vectors[np.argsort(totals)[-tries // 4 :]].mean(0)
    return mean


if __name__ == "__main__":
    np.save(sys.argv[1], train())
