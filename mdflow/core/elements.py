"""The periodic table, indexed by atomic number."""

import math
from collections.abc import Mapping

import numpy as np

_SYMBOLS = """
    H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se
    Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb
    Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm
    Bk Cf Es Fm Md No Lr
"""
_MASSES_AMU = """
    1.008 4.002602 6.94 9.0121831 10.81 12.011 14.007 15.999 18.99840316 20.1797 22.98976928
    24.305 26.9815385 28.085 30.973762 32.06 35.45 39.948 39.0983 40.078 44.955908 47.867
    50.9415 51.9961 54.938044 55.845 58.933194 58.6934 63.546 65.38 69.723 72.63 74.921595
    78.971 79.904 83.798 85.4678 87.62 88.90584 91.224 92.90637 95.95 97.90721 101.07 102.9055
    106.42 107.8682 112.414 114.818 118.71 121.76 127.6 126.90447 131.293 132.905452 137.327
    138.90547 140.116 140.90766 144.242 144.91276 150.36 151.964 157.25 158.92535 162.5
    164.93033 167.259 168.93422 173.054 174.9668 178.49 180.94788 183.84 186.207 190.23 192.217
    195.084 196.966569 200.592 204.38 207.2 208.9804 208.98243 209.98715 222.01758 223.01974
    226.02541 227.02775 232.0377 231.03588 238.02891 237.04817 244.06421 243.06138 247.07035
    247.07031 251.07959 252.083 257.09511 258.09843 259.101 262.11
"""
_COVALENT_RADII_PM = """
    32 46 120 94 77 75 71 63 64 67 140 125 113 104 110 102 99 96 176 154 133 122 121 110 107 104
    100 99 101 109 112 109 115 110 114 117 189 167 147 139 132 124 115 113 113 108 115 123 128
    126 126 123 132 131 209 176 162 147 158 157 156 155 151 152 151 150 149 149 148 153 146 137
    131 123 118 116 111 112 113 132 130 130 136 131 138 142 201 181 167 158 152 153 154 155
"""

SYMBOLS = ("X", *_SYMBOLS.split())
ATOMIC_NUMBERS = {symbol: number for number, symbol in enumerate(SYMBOLS) if number}

MASSES_AMU = np.array([0, *_MASSES_AMU.split()], dtype=float)
"""Standard atomic weights (IUPAC 2016)."""

ZBL_RADII_A = np.array([0, *_COVALENT_RADII_PM.split()], dtype=float) * 4 / 300
"""The radii that define typewise ZBL in GPUMD: 4/3 of a single-bond covalent radius."""


def format_counts(counts: Mapping[str, int]) -> str:
    """The smallest whole-number formula, in alphabetical order with oxygen last."""
    divisor = math.gcd(*counts.values())
    return "".join(
        f"{element}{counts[element] // divisor if counts[element] > divisor else ''}"
        for element in sorted(counts, key=lambda element: (element == "O", element))
    )
