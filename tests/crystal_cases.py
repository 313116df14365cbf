from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy
from mdflow.crystals.supercell import build_supercell

J14 = "(Mg,Co,Ni,Cu,Zn)O"
ROCK_SALT = load_lattice("rocksalt")

# An orthorhombic perovskite with mixed A sites, in the style of a database's export.
MANGANITE_CIF = """\
data_manganite
_publ_section_title
;
 A made-up refinement; data_ and loop_ mean nothing here
;
_chemical_formula_sum 'La0.75 Sr0.25 Mn O3'
_cell_length_a 5.4800(2)
_cell_length_b 7.7500(3)
_cell_length_c 5.5200(2)
_cell_angle_alpha 90
_cell_angle_beta 90
_cell_angle_gamma 90
_symmetry_space_group_name_H-M 'P n m a'
loop_
_symmetry_equiv_pos_as_xyz
'x, y, z'
'-x+1/2, -y, z+1/2'
'-x, y+1/2, -z'
'x+1/2, -y+1/2, -z+1/2'
'-x, -y, -z'
'x+1/2, y, -z+1/2'
'x, -y+1/2, z'
'-x+1/2, y+1/2, z+1/2'
loop_
_atom_site_label
_atom_site_type_symbol
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
_atom_site_occupancy
Mn1 Mn3+ 0.0000 0.0000 0.5000 1.00
La1 La3+ 0.0190(1) 0.2500 0.9950(2) 0.75
Sr1 Sr2+ 0.0190(1) 0.2500 0.9950(2) 0.25
O1 O2- 0.4930 0.2500 0.0640 1.00
O2 O2- 0.2750 0.0340 0.7250 1.00
"""
POSCAR = """\
Mg Ni O
4.2
1.0 0.0 0.0
0.0 0.5 0.5
0.0 -0.5 0.5
Mg Ni O
1 1 2
Direct
0.0 0.0 0.0
0.5 0.5 0.5
0.5 0.0 0.0
0.0 0.5 0.5
"""


def built(formula, lattice, repeats, seed=1, arrangement="random", **settings):
    held = occupy(formula, lattice, repeats, **settings)
    return build_supercell(
        held.counts, lattice, repeats, seed, held.lattice_constant_A, held.sites, arrangement
    )
