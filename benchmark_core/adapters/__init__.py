"""Adapters that turn other libraries' objects into models."""
