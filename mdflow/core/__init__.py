"""Plain data and file formats that every layer shares. Needs only NumPy."""
