"""Means, errors, fits and tests of significance. Nothing here knows any physics."""
