"""The CI gate: a committed baseline of scores, and a check that says what moved and why."""
