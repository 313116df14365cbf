supercell: [1, 1, 1]
lattice_constant_A: 3.95
temperatures_K: [300]
arrangements: 1
equilibration_ps: 0.2
materials:
  Fixed:
    formula: (Mg,Ni)O
    production_ps: 0.4
    properties: {measure: all, sampling_ps: 0.4, strain_rate_per_s: 1e11, max_strain: 0.05}
  Sized:
    formula: MgO
    production_ps: 0.4
    target_error: 1e-4
    max_production_ps: 0.4
training:
  data: data.xyz
  start_from: start.txt
  nep: {epoch: 1, learning_rate: 1e-9}
  gate: {energy_meV_atom: 30, force_meV_A: 300, stable_ps: 0}
