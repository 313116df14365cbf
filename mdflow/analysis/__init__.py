"""Statistics on the samples of finished runs, whichever engine made them."""
