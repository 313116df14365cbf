"""The names that GPUMD has had, to tell one that mdflow lacks from one that is misspelt."""

from collections.abc import Collection
from difflib import get_close_matches

from mdflow.core.errors import InputError
from mdflow.gpumd.formats.commands import Command

GPUMD_NAMES = {
    "keyword": """
        active add_efield add_force add_random_force add_spring change_box compute compute_adf
        compute_angular_rdf compute_chunk compute_cohesive compute_cvac compute_dos compute_dpdt
        compute_elastic compute_es compute_extrapolation compute_gkma compute_hac compute_hnema
        compute_hnemd compute_hnemdec compute_ic compute_lsqt compute_msd compute_orientorder
        compute_phonon compute_rdf compute_sdc compute_shc compute_shc_harmonic compute_temp
        compute_vac compute_viscosity correct_velocity cutoff deform delta deposit dftd3 dump_beads
        dump_cg dump_dipole dump_exyz dump_force dump_heat dump_netcdf dump_observer dump_piston
        dump_polarizability dump_position dump_potential dump_restart dump_shock_nemd dump_thermo
        dump_velocity dump_virial dump_xyz electron_stop ensemble fix kspace mc minimize move
        neighbor plumed potential potentials replicate run time_step velocity
        """,
    "ensemble": """
        heat_bdp heat_hybrid heat_lan heat_nhc heat_nhc_power heat_ttm mirror msst nph_mttk nphug
        npt_ber npt_mttk npt_qtb npt_scr nve nvt_bao nvt_bdp nvt_ber nvt_lan nvt_mttk nvt_nhc
        nvt_pimd nvt_qtb pimd piston rpmd ti ti_as ti_liquid ti_rs ti_spring trpmd ttm
        wall_harmonic wall_mirror wall_piston
        """,
}
"""Of every release up to 5.6, and of its repository in August 2026."""

_STAND_INS = {
    "dump_velocity": "dump_xyz INTERVAL FILE velocity",
    "dump_force": "dump_xyz INTERVAL FILE force",
    "dump_potential": "dump_xyz INTERVAL FILE potential",
    "dump_virial": "dump_xyz INTERVAL FILE virial",
    "nvt_bao": "nvt_lan",
}


def refusal(command: Command, kind: str, name: str, ours: Collection[str]) -> InputError:
    """For a name of this kind, "keyword" or "ensemble", that is not among `ours`."""
    name, theirs = name[:40], GPUMD_NAMES[kind].split()
    listing = f"The {kind}s are {', '.join(ours)}"
    if name in theirs:
        instead = f"Use {_STAND_INS[name]}" if name in _STAND_INS else "Do without it"
        return command.error(
            f"mdflow md does not have GPUMD's {kind} {name!r}",
            f"{instead}, or run GPUMD itself. {listing}",
        )
    remedy = f"Do without it, or run GPUMD itself if a newer one has it. {listing}"
    for close in get_close_matches(name, {*ours, *theirs}, n=1, cutoff=0.85):
        remedy = f"Correct it to {close}, if you meant that"
        if close not in ours:
            remedy = f"If you meant {close}, which mdflow md lacks, run GPUMD itself"
    return command.error(f"mdflow md does not know the {kind} {name!r}", remedy)
