"""The built-in policies: a module each, named as on the command line."""
