"""Check a device and time it: `mdflow bench`, and what the benchmark scripts share with it."""
