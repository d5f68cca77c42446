"""`v1bench inspect`: a dataset as it will be scored."""
