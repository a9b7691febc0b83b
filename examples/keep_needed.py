"""A rule. Try: testbed simulate demo --policy random --eviction examples/keep_needed.py --out out"""

from testbed import Eviction


class KeepNeeded(Eviction):
    def score(self, layer, now):
        return layer.upcoming
