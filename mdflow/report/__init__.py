"""Which sections the report has, and what a study's points say together."""
