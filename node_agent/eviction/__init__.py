"""The built-in eviction rules: a module each, named as on the command line."""
