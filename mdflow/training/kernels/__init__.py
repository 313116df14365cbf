"""The trainer's kernels: predictions, and the gradient of any loss of them, on either device.

A loss's slopes by the forces and virials define one displacement δ of each pair vector, and its
gradient is that of Σ_i e_i U_i + dU/dε along δ. So the displacement is carried forward through the
descriptors and the network, and one pass goes back. The equations are in `engine.nep.physics`.
"""
