"""Seeded runs with faults at random moments, on either clock, and the checks that each must pass."""
