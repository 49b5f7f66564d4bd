"""Being a guest in an app's process: threads, forks, how long to wait, and what becomes of a fault."""
