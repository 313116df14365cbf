"""The neuroevolution potential (NEP): its equations, and each family of kernels for them."""
