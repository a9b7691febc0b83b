"""The controller of real runs: the shell of I/O around the dispatcher."""
