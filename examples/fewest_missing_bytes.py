"""A policy. Try: testbed simulate demo --policy examples/fewest_missing_bytes.py --out out"""

from testbed import Policy


class FewestMissingBytes(Policy):
    def place(self, task, cluster):
        return min(cluster.capable(task), key=lambda node: node.missing_bytes(task.image))
