"""Take one model through one prepared dataset: features, fits, choices and scores."""
