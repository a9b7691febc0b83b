"""The full form of a policy: it holds tasks back, and starts the shortest as soon as a node has room."""

from heapq import heappop, heappush

from testbed import Policy


class ShortestFirst(Policy):
    def setup(self, cluster):
        self.held = []

    def decide(self, ready, ended, cluster):
        for task in ready:
            heappush(self.held, (task.duration, task.name, task))
        while self.held:
            task = self.held[0][-1]
            nodes = [node for node in cluster.capable(task) if node.fits(task)]
            if not nodes:
                return
            heappop(self.held)
            yield task, min(nodes, key=lambda node: node.missing_bytes(task.image, planned=True))
