# The κ and lattice constant that README.md gives.
potential: j14
supercell: [4, 5, 4]
materials:
  J14: (Mg,Co,Ni,Cu,Zn)O
temperatures_K: [900]
arrangements: 2
time_step_fs: 3
relaxation_ps: 12
equilibration_ps: 9
production_ps: 420
driving_force_per_A: 2e-3
