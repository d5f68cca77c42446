"""Plan a run as jobs, execute each in isolation, and gather their results."""
