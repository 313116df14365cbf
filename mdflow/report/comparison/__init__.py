"""What a study's points say together: their differences and trends."""
