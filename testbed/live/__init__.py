"""The live page: the nodes, the runs in progress and the finished reports, read-only."""
