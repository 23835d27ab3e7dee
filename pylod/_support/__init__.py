"""Checks, messages, jobs and other plumbing that knows nothing of models or data."""
