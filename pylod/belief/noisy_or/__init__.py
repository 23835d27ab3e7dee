"""Noisy-OR networks: independent binary causes, each of which may turn findings on."""
