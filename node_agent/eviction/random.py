from collections.abc import Container, Iterator, Sequence

from node_agent.cache import Cache
from node_agent.rules import Rule, first_enough


class RandomEviction(Rule):
    """Evicts unused layers drawn at random."""

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        def shuffled() -> Iterator[tuple[str, int]]:
            left = [entry for entry in cache.layers.items() if entry[0] not in held]
            while left:
                yield left.pop(int(self.rng.random() * len(left)))

        return first_enough(shuffled(), (), needed)
