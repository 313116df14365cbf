"""From the stored runs to their analysis, tables and report."""
