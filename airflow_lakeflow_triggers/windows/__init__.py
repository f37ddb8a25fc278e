"""Tumbling windows: their grid, what they wait for, and which have finished."""
