"""Simulated recordings with known true rates.

Baselines fingerprint these sets, so they must be the same, bit for bit, on every machine. Hence
three rules for this package:

- Random numbers come from `RandomState`, whose streams NumPy has frozen.
- Element-wise arithmetic is only what IEEE 754 rounds exactly: + - * / and sqrt; no exp or cos.
- Sums and matrix products are over integers below 2^53, so their order can't matter.
"""
