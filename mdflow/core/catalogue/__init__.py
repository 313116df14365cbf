"""The potentials and models that have names: where they are, and what is known of them."""
