"""Plain data and file formats that every layer shares. Loads with NumPy alone."""
