"""The two experiments that measure structure, and one module for each property that they give."""
