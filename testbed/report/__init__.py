"""Reports: one page that opens offline, with its figures and tables beside it."""
