"""The largest inputs that are accepted. Past them a file is refused before it can exhaust memory."""

MAX_TASKS = 5_000_000
MAX_NODES = 10_000
MAX_FAULTS = 1_000_000
MAX_SHARED_TASKS = 5_000_000  # nodes times tasks, where each node keeps the whole list
MAX_LAYER_ROWS = 1_000_000
MAX_IMAGES = 100_000
MAX_LAYERS_PER_IMAGE = 127  # Docker's own limit
MAX_YAML_BYTES = 4_000_000
MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 500_000  # counted with every alias written out
