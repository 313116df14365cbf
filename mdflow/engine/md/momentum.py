"""Stop groups of atoms from drifting and spinning."""

import numpy as np


def without_rigid_motion(
    velocities: np.ndarray, positions: np.ndarray, masses: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """v − u − Ω × r, where r is from the centre of mass of the atoms that have the same label.

    u is the velocity of that centre, and Ω = I⁻¹L. A line of atoms has no Ω along itself.
    """
    group = np.unique(labels, return_inverse=True)[1]

    def group_sums(values: np.ndarray) -> np.ndarray:
        """Weighted by mass."""
        columns = values.reshape(len(group), -1).T
        sums = np.transpose([np.bincount(group, masses * column) for column in columns])
        return sums.reshape(-1, *values.shape[1:])

    total = np.bincount(group, masses)[:, None]
    arms = positions - (group_sums(positions) / total)[group]
    relative = velocities - (group_sums(velocities) / total)[group]
    moments = group_sums(arms[:, :, None] * arms[:, None])
    inertia = np.trace(moments, axis1=1, axis2=2)[:, None, None] * np.eye(3) - moments
    angular_momenta = group_sums(np.cross(arms, relative))
    spins = np.einsum("gab,gb->ga", np.linalg.pinv(inertia, 1e-10), angular_momenta)
    return np.asarray(relative - np.cross(spins[group], arms))
