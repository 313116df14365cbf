"""Which atom sits on which site: SQS, Monte Carlo, and the short-range order that results."""
