"""Figures: `plots` says what they show, `drawing` draws it, and `files` keeps them as SVG."""
