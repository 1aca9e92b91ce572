"""Before a run starts: what this machine is, what the run will need, and whether it can go ahead."""
