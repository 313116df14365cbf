"""Space groups, from pymatgen. An operation is a 4×4 matrix on fractional coordinates."""

import re
import warnings

import numpy as np

from mdflow.core.elements import SYMBOLS
from mdflow.core.errors import InputError

_SAME_SITE_A = 0.05
_PART = r"([+-]?[xyz]|[+-]?([0-9]{1,2}/[1-9][0-9]?|[0-9]?\.[0-9]{1,12}|[0-9]))"
_COORDINATE = rf"{_PART}((?=[+-]){_PART}){{0,3}}"
_LIST_THEM = "List the operations as _space_group_symop_operation_xyz"


def parse_operation(text: str) -> np.ndarray:
    """The 4×4 matrix of an operation written like -y, x-y, z+1/2."""
    from pymatgen.core import SymmOp

    plain = "".join(text.lower().replace("−", "-").split())
    if re.fullmatch(",".join([_COORDINATE] * 3), plain):
        matrix = SymmOp.from_xyz_str(plain).affine_matrix
        if round(abs(np.linalg.det(matrix))) == 1:
            return matrix
    raise InputError(f"{text[:40]!r} is not a symmetry operation", "Write it like '-y, x, z+1/2'")


def _plain(symbol: str) -> str:
    return re.sub(r"[\s_:]", "", symbol).lower()


def operations_named(name: str, cell: np.ndarray) -> list[np.ndarray]:
    """The operations of a Hermann–Mauguin symbol or number, if one setting suits the cell."""
    # Old files write m3m for m-3m, and the ICSD writes S and Z for the two origins.
    wanted = re.sub(r"(?<=[mnad])3", "-3", _plain(name), count=1)
    wanted = re.sub("s$", "1", re.sub("z$", "2", wanted))
    if wanted in ("p1", "1"):
        return [np.eye(4)]
    from pymatgen.symmetry.groups import SpaceGroup

    known = [entry for entry in SpaceGroup.SYMM_OPS if "(" not in entry["universal_h_m"]]
    for key in ("universal_h_m", "hermann_mauguin", "short_h_m", "number"):
        entries = [e for e in known if _plain(str(e.get(key))) == wanted]
        if entries:
            break
    else:
        raise InputError(f"{name[:40]!r} is not a known space group", _LIST_THEM)
    distinct = {frozenset(entry["symops"]): entry for entry in entries}.values()
    settings = {e["universal_h_m"]: list(map(parse_operation, e["symops"])) for e in distinct}
    suitable = [symbol for symbol, own in settings.items() if _suits(np.array(own), cell)]
    if len(suitable) > 1:
        raise InputError(
            f"the space group {name} has {len(suitable)} settings, which give different crystals",
            f"{_LIST_THEM}, or name one of {', '.join(suitable[:6])}",
        )
    return settings[(suitable or list(settings))[0]]


def _suits(operations: np.ndarray, cell: np.ndarray) -> bool:
    """Whether every rotation keeps lengths in this cell."""
    metric, rotations = cell @ cell.T, operations[:, :3, :3]
    turned = rotations.swapaxes(1, 2) @ metric @ rotations
    return bool(abs(turned - metric).max() < 0.01 * metric.max())


def _is_group(operations: np.ndarray) -> bool:
    def distinct(matrices: np.ndarray) -> set[bytes]:
        whole = np.rint(matrices.reshape(-1, 4, 4) * 24).astype(int)
        whole[:, :3, 3] %= 24
        return {matrix.tobytes() for matrix in whole}

    return distinct(operations[:, None] @ operations) == distinct(operations)


def merge_images(
    listed: np.ndarray, operations: np.ndarray, cell: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cell's distinct sites, and (site, listed row) for each row with an image on a site."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    if not _is_group(operations):
        raise InputError("the symmetry operations do not form a group", "Check that none is lost")
    if not _suits(operations, cell):
        raise InputError("the cell does not have the space group's symmetry", "Correct either")
    images = np.einsum("oab,ib->ioa", operations[:, :3, :3], listed) + operations[:, :3, 3]
    points, first, point_of = np.unique(
        images.reshape(-1, 3).round(12) % 1, axis=0, return_index=True, return_inverse=True
    )
    lengths, count = np.linalg.norm(cell, axis=1), len(points)
    scaled = points * lengths % lengths
    near = KDTree(scaled, boxsize=lengths).query(scaled, 8, distance_upper_bound=_SAME_SITE_A)[1]
    edges = np.nonzero(near < count)[0], near[near < count]
    sites, site_of = connected_components(
        coo_matrix((np.ones(len(edges[0])), edges), (count, count)), directed=False
    )
    # Sites keep the order of the file, and the mean of its images puts 0.333 at a third.
    by_first = np.argsort(first)
    leaders = by_first[np.sort(np.unique(site_of[by_first], return_index=True)[1])]
    site_of = np.argsort(site_of[leaders])[site_of]
    offsets = np.zeros((sites, 3))
    homes = site_of[point_of.ravel()]
    np.add.at(offsets, homes, (images.reshape(-1, 3) - points[leaders][homes] + 0.5) % 1 - 0.5)
    fractional = (points[leaders] + offsets / np.bincount(homes)[:, None]).round(12) % 1
    rows = np.repeat(np.arange(len(listed)), len(operations))
    return fractional, np.unique(np.column_stack([homes, rows]), axis=0)


def equivalent_sites(cell: np.ndarray, fractional: np.ndarray, kinds: list[int]) -> list[int]:
    """For each site, a label that it shares with those that symmetry relates it to."""
    from pymatgen.core import Structure
    from pymatgen.symmetry.analyzer import SpacegroupAnalyzer

    with warnings.catch_warnings(action="ignore"):
        # Any distinct elements can stand for the kinds.
        structure = Structure(cell, [SYMBOLS[kind + 1] for kind in kinds], fractional)
        symmetry = SpacegroupAnalyzer(structure, _SAME_SITE_A).get_symmetry_dataset()
    return symmetry.equivalent_atoms.tolist()
