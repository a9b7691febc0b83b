"""Who runs what where: the dispatcher, the policies and the controller of real runs."""
