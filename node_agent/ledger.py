"""Which of a node's resources are free."""

from workloads.model import Node, Service, Task, layer_sizes

SLACK = 1e-9
"""Forgives the rounding of sums, so that ten tasks of 0.1 cores fit in one."""


class Ledger:
    """A node counts its admitted tasks in one of these; the controller, the tasks that it sent there."""

    __slots__ = ("_held", "cpu", "memory", "requests", "resources")

    def __init__(self, node: Node) -> None:
        idle = [service.demand(0) for service in node.services]
        self.cpu = node.cpu - sum(cpu for cpu, _ in idle)
        self.memory = node.memory - sum(memory for _, memory in idle)
        self.resources = dict(node.resources)
        self.requests = dict.fromkeys(node.services, 0)
        self._held: dict[Task, tuple[float, int]] = {}

    def copy(self) -> "Ledger":
        twin = Ledger.__new__(Ledger)
        twin.cpu, twin.memory, twin.resources = self.cpu, self.memory, self.resources.copy()
        twin.requests, twin._held = self.requests.copy(), self._held.copy()
        return twin

    def demand(self, task: Task) -> tuple[float, int]:
        """The cores and bytes by which the task would lower what is free."""
        if task.service is None:
            return task.cpu, task.memory
        others = self.requests.get(task.service, 0)
        return self._net(task.service, task.service.demand(others + 1), others)

    @staticmethod
    def _net(service: Service, demand: tuple[float, int], others: int) -> tuple[float, int]:
        """A lone request replaces what the idle container holds."""
        if others:
            return demand
        cpu, memory = service.demand(0)
        return demand[0] - cpu, demand[1] - memory

    def fits(self, task: Task) -> bool:
        if task.service is None:
            if task.cpu > self.cpu + SLACK or task.memory > self.memory:
                return False
        else:
            cpu, memory = self.demand(task)
            if cpu > self.cpu + SLACK or memory > self.memory or task.service not in self.requests:
                return False
        return not task.resources or all(
            amount <= self.resources.get(name, 0) * (1 + SLACK) + SLACK for name, amount in task.resources
        )

    def take(self, task: Task) -> None:
        if task.service is None:
            self.cpu -= task.cpu
            self.memory -= task.memory
        else:
            cpu, memory = self.demand(task)
            self.cpu -= cpu
            self.memory -= memory
            self.requests[task.service] += 1
            self._held[task] = task.service.demand(self.requests[task.service])
        for name, amount in task.resources:
            self.resources[name] = self.resources.get(name, 0) - amount

    def release(self, task: Task) -> None:
        if task.service is None:
            self.cpu += task.cpu
            self.memory += task.memory
        else:
            self.requests[task.service] -= 1
            cpu, memory = self._net(task.service, self._held.pop(task), self.requests[task.service])
            self.cpu += cpu
            self.memory += memory
        for name, amount in task.resources:
            self.resources[name] += amount

    def held_by(self, service: Service) -> tuple[float, int]:
        """The quota of a service's container at this moment."""
        held = [demand for task, demand in self._held.items() if task.service is service]
        return (sum(c for c, _ in held), sum(m for _, m in held)) if held else service.demand(0)


def hosts(node: Node, empty: Ledger, task: Task) -> bool:
    """Whether the node could ever run the task. `empty` is its ledger with no task admitted."""
    size = task.image.size
    if node.services:
        size = sum(layer_sizes([task.image, *(service.image for service in node.services)]).values())
    return size <= node.cache and empty.fits(task)
