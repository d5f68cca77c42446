"""For plugin authors: templates to start from, and the contract check."""
