"""One node: its logic, its layer store and its task runtime."""
