"""Solves for the heat along an evenly heated rod with cold ends, and prints its peak, which is 1/8."""

import sys

import numpy as np

points = int(sys.argv[1])
second_difference = 2 * np.eye(points) - np.eye(points, k=1) - np.eye(points, k=-1)
heat = np.linalg.solve(second_difference * (points + 1) ** 2, np.ones(points))
print(f"peak {heat.max():.4f}")
