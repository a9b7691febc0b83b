"""The papers' experiments: a module each, named as in `testbed reproduce`."""
