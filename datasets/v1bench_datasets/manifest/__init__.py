"""A user's own recordings, described by a TOML file. See docs/own-data.md."""
