"""Generators of nodes, images and tasks: a module each, named as in scenario files."""
