# Stand-ins for the vendors' runtimes.
