"""Thermal conductivity from neuroevolution potentials. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdflow.calculator import NepCalculator

__version__ = "0.1.0"
__all__ = ["NepCalculator", "__version__"]


def __getattr__(name: str) -> Any:
    # ASE and Numba take a second to import, and a GPU node may lack ASE.
    if name == "NepCalculator":
        from mdflow.calculator import NepCalculator

        return NepCalculator
    raise AttributeError(f"module 'mdflow' has no attribute {name!r}")
