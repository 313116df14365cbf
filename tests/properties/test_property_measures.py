"""Each measure, on made-up trajectories whose answers are known."""

import numpy as np
import pytest
from ase import Atoms
from ase.neighborlist import neighbor_list
from property_points import crystal_of, point_of, trajectory
from pymatgen.analysis.elasticity import ElasticTensor

from mdflow.core.system import System
from mdflow.properties.elastic import elasticity, moduli
from mdflow.properties.property_point import EndMember, PropertyRun
from mdflow.properties.structure.bonds import bonds_of, radial_distributions
from mdflow.properties.structure.displacement import displacements_A, distortions_A, mean_squares
from mdflow.properties.structure.experiments import of_trajectory
from mdflow.properties.structure.mixing import mixing_enthalpy_meV
from mdflow.properties.structure.short_range_order import short_range_order
from mdflow.properties.structure.thermal_expansion import expansion_per_K
from mdflow.properties.tensile import find_strength
from mdflow.registry import properties

J14 = "(Mg,Co,Ni,Cu,Zn)O"


def vibrations(rng, frames, atoms, rms_A, memory=0.0):
    series = [rng.standard_normal((atoms, 3))]
    for _ in range(frames - 1):
        series.append(
            memory * series[-1] + (1 - memory**2) ** 0.5 * rng.standard_normal((atoms, 3))
        )
    return np.array(series) * rms_A / 3**0.5


def measured(crystal, offsets):
    return point_of("structure", [of_trajectory(crystal, trajectory(crystal, offsets))])


def test_vibration_and_distortion_are_told_apart_by_element():
    crystal, rng = crystal_of("(Mg,Ni)O", repeats=(4, 4, 4)), np.random.default_rng(1)
    oxygen = (crystal.built.numbers == 8)[:, None]
    static = rng.standard_normal((512, 3)) * 0.05 * oxygen
    # Slow vibration: the plain mean positions of the cations would show 0.06 Å of distortion.
    thermal = vibrations(rng, 100, 512, 0.2, memory=0.8) * np.where(oxygen, 0.5, 1)
    drift = np.linspace(0, 3, 100)[:, None, None]
    point = measured(crystal, static + thermal + drift)
    displacement, distortion = displacements_A(point), distortions_A(point)
    assert displacement["O"].mean == pytest.approx(0.1, rel=0.02)
    assert displacement["Ni"].mean == pytest.approx(0.2, rel=0.03)
    assert displacement["all"].mean == pytest.approx(0.025**0.5, rel=0.02)
    assert distortion["O"].mean == pytest.approx((static**2).sum() ** 0.5 / 16, rel=0.03)
    assert distortion["Mg"].mean < 0.03


def test_errors_of_displacement_and_distortion_match_their_scatter():
    rng = np.random.default_rng(2)
    static, kinds = rng.standard_normal((64, 3)) * 0.05, np.zeros(64, int)
    values = []
    for _ in range(150):
        offsets = static + vibrations(rng, 100, 64, 0.15, memory=0.3)
        squares = mean_squares(offsets, kinds, 1, kinds)
        arrays = dict(zip(("thermal_square_A2", "static_square_A2"), squares, strict=True))
        point = point_of("structure", [arrays | {"numbers": [8], "counts": np.array([64])}])
        values.append([displacements_A(point)["O"], distortions_A(point)["O"]])
    means, errors = np.transpose([[(v.mean, v.error) for v in row] for row in values], (2, 0, 1))
    assert np.sqrt((errors**2).mean(axis=0)) == pytest.approx(means.std(axis=0), rel=0.25)


def test_what_every_cell_shares_is_no_distortion():
    crystal = crystal_of("MgAl2O4", "spinel", (2, 2, 2))
    built = crystal.built
    within_cell = built.positions / built.cell[0, 0] * 2
    shared = 0.1 * np.sin(2 * np.pi * within_cell) * (built.numbers == 8)[:, None]
    point = measured(crystal, np.tile(shared, (10, 1, 1)))
    assert distortions_A(point)["O"].mean < 1e-5


def test_atoms_that_hop_are_left_out_with_a_warning():
    crystal = crystal_of("MgO", repeats=(2, 2, 2))
    offsets = vibrations(np.random.default_rng(3), 100, 64, 0.1)
    offsets[60:, :4] += [2.1, 2.1, 0]
    point = measured(crystal, offsets)
    assert displacements_A(point)["all"].mean == pytest.approx(0.1, rel=0.03)
    assert bonds_of(point)["Mg"].spread_A.mean < 0.1
    assert "6% of the atoms left their sites" in properties()["displacement"].warnings(point)[0]


def test_only_a_jahn_teller_ion_has_a_lasting_split():
    crystal = crystal_of("MgO", repeats=(4, 4, 4))
    built = crystal.built
    half_cells = np.round(built.positions / 2.125).astype(int)
    copper = (half_cells % 4 == 0).all(axis=1)
    assert set(built.numbers[copper]) == {12}
    built.numbers[copper] = 29
    offsets = vibrations(np.random.default_rng(4), 100, 512, 0.1)
    for height, push in ((1, 0.2), (3, -0.2)):
        offsets[:, (half_cells % 4 == [0, 0, height]).all(axis=1), 2] += push
    found = bonds_of(measured(crystal, offsets))
    # In one frame an atom's split has a deviation of 0.05 Å, and there are 8 atoms in 100 frames.
    assert found["Cu"].lasting_split_A.mean == pytest.approx(0.2, abs=3 * 0.05 / 800**0.5)
    assert found["Cu"].length_A.mean == pytest.approx(2.125 + 0.2 / 3, abs=0.006)
    assert found["Mg"].instant_split_A.mean > 0.1
    assert found["Mg"].lasting_split_A.mean < 0.01


@pytest.mark.parametrize(
    ("formula", "lattice", "coordination"),
    [
        (J14, "rocksalt", dict.fromkeys(("Mg", "Co", "Ni", "Cu", "Zn"), 6)),
        ("(Ce,Zr)O2", "fluorite", {"Ce": 8, "Zr": 8}),
        ("(Ce,La)O1.75", "fluorite", {"Ce": 7, "La": 7}),
        ("Ba(Ti,Zr)O3", "perovskite", {"Ba": 12, "Ti": 6, "Zr": 6}),
        ("(Mg,Ni)Al2O4", "spinel", {"Mg": 4, "Ni": 4, "Al": 6}),
        ("(La,Nd)2Zr2O7", "pyrochlore", {"La": 8, "Nd": 8, "Zr": 6}),
    ],
)
def test_every_lattice_has_its_textbook_bonds_and_a_picture(formula, lattice, coordination):
    crystal = crystal_of(formula, lattice, (2, 2, 2) if lattice != "fluorite" else (3, 3, 3))
    offsets = vibrations(np.random.default_rng(5), 10, len(crystal.built), 0.1)
    point = measured(crystal, offsets)
    found = {name: each.coordination for name, each in bonds_of(point).items()}
    assert found == pytest.approx(coordination, abs=0.25 if "1.75" in formula else 0)
    assert displacements_A(point)["all"].mean == pytest.approx(0.1, rel=0.06)
    assert set(point.runs[0].arrays["picture_numbers"]) == set(crystal.built.numbers)


def test_radial_distributions_count_what_ase_counts_in_a_thin_sheared_cell():
    rng = np.random.default_rng(6)
    cell = np.array([[4.011, 0, 0], [2.5, 7, 0], [1, -2, 9]])
    numbers, places = np.resize([8, 8, 12], 21), rng.uniform(-1, 2, (21, 3))
    found = radial_distributions(numbers, places[None], cell[None])[0]
    atoms = Atoms(numbers, scaled_positions=places, cell=cell, pbc=True)
    i, j, distances = neighbor_list("ijd", atoms, 6.0)
    edges = np.linspace(0, 6, 301)
    for g, (a, b) in zip(found, [(8, 8), (8, 12), (12, 12)], strict=True):
        hits = np.histogram(distances[(numbers[i] == a) & (numbers[j] == b)], edges)[0]
        ideal = (numbers == a).sum() * (numbers == b).sum() / atoms.get_volume()
        assert g == pytest.approx(hits / (ideal * np.diff(4 / 3 * np.pi * edges**3)), rel=1e-5)


@pytest.mark.parametrize("skew", [0, 1])
def test_a_turned_and_rattled_file_has_the_order_of_its_lattice(skew):
    crystal, rng = crystal_of(J14, repeats=(5, 3, 3)), np.random.default_rng(7)
    built, turn = crystal.built, np.linalg.qr(rng.standard_normal((3, 3)))[0]
    rattled = built.positions + 0.05 * rng.standard_normal(built.positions.shape) + 0.7
    cell = np.array([[1, 0, 0], [skew, 1, 0], [0, 0, 1]]) @ built.cell
    from_file = System(built.numbers, rattled @ turn, cell @ turn)
    ours = short_range_order(from_file, None, (1, 1, 1))
    theirs = short_range_order(built, crystal.lattice, crystal.repeats)
    assert len(ours["order"]) == 30 and ours["order"] == pytest.approx(theirs["order"])
    assert (ours["order_names"] == theirs["order_names"]).all()


def test_moduli_are_pymatgens_for_a_tensor_with_no_symmetry():
    random = np.random.default_rng(8).normal(0, 4, (6, 6))
    stiffness = random @ random.T + np.diag([250, 220, 200, 90, 80, 70])
    peer = ElasticTensor.from_voigt(stiffness)
    expected = [peer.k_vrh, peer.g_vrh, peer.y_mod / 1e9, peer.homogeneous_poisson]
    expected += [peer.g_voigt, peer.g_reuss]
    assert moduli(stiffness) == pytest.approx(expected)


def cubic(c11, c12, c44):
    stiffness = np.diag([c11 - c12] * 3 + [c44] * 3).astype(float)
    stiffness[:3, :3] += c12
    return stiffness


@pytest.mark.parametrize("is_cubic", [True, False])
def test_errors_of_moduli_match_their_scatter(is_cubic):
    rng, values = np.random.default_rng(9), []
    for _ in range(60):
        series = cubic(250, 120, 90) + rng.normal(0, 8, (20, 6, 6))
        point = point_of("elastic", [{"stiffness_GPa": series, "is_cubic": [is_cubic]}])
        values.append(elasticity(point).moduli)
    means, errors = np.transpose([[(v.mean, v.error) for v in row] for row in values], (2, 0, 1))
    assert np.sqrt((errors**2).mean(axis=0)) == pytest.approx(means.std(axis=0), rel=0.3)


def test_an_unstable_or_creeping_cell_is_flagged():
    arrays = {"is_cubic": [True], "left_sites": [0.0]}
    unstable = point_of(
        "elastic", [arrays | {"stiffness_GPa": np.array([cubic(150, 170, 90)] * 20)}]
    )
    found = elasticity(unstable)
    assert found.cubic_GPa[1].mean == pytest.approx(170) and np.isnan(found.moduli[1].mean)
    assert found.moduli[0].mean == pytest.approx((150 + 2 * 170) / 3)
    assert "unstable" in " ".join(properties()["elastic"].warnings(unstable))
    series = np.array([cubic(c11, 120, 90) for c11 in np.linspace(260, 220, 20)])
    creeping = point_of("elastic", [arrays | {"stiffness_GPa": series}])
    assert "still relaxing" in " ".join(properties()["elastic"].warnings(creeping))


def test_expansion_does_not_feel_the_scatter_between_arrangements():
    rng = np.random.default_rng(10)

    def volumes(size, kelvin):
        return {"volume_A3": size * np.exp(3 * 12e-6 * kelvin + rng.normal(0, 2e-4, 200))}

    points = [
        point_of("structure", [volumes(size, kelvin) for size in (990, 1000, 1010)], kelvin)
        for kelvin in (300, 500, 900)
    ]
    slope = expansion_per_K(points)
    assert slope.mean == pytest.approx(12e-6, abs=3 * slope.error) and slope.error < 2e-8


@pytest.mark.parametrize(("swelling", "warnings"), [(0, 0), (3, 1)])
def test_a_volume_that_has_not_settled_is_flagged(swelling, warnings):
    volumes = np.random.default_rng(12).normal(1000, 1, 200) + np.linspace(0, swelling, 200)
    point = point_of("structure", [{"volume_A3": volumes, "left_sites": [0]}])
    assert len(properties()["lattice"].warnings(point)) == warnings


def test_mixing_enthalpy_is_for_the_atoms_that_were_built_and_includes_the_pressure():
    def cell(counts, energy_eV, volume_A3):
        atoms = sum(counts.values())
        return {
            "numbers": np.array(list(counts)),
            "counts": np.array(list(counts.values())),
            "potential_eV": np.array([atoms * energy_eV]),
            "kinetic_eV": np.zeros(1),
            "volume_A3": np.array([atoms * volume_A3]),
        }

    # The formula asks for 0.76 of Mg, and the cell holds 0.75.
    ends = [
        EndMember("MgO", 0.76, [PropertyRun(1, cell({8: 4, 12: 4}, -6, 9))]),
        EndMember("NiO", 0.24, [PropertyRun(1, cell({8: 4, 28: 4}, -4, 9))]),
    ]
    runs = [cell({8: 32, 12: 24, 28: 8}, energy, 10) for energy in (-5.49, -5.47)]
    point = point_of("static", runs, 0, pressure_GPa=1.602176634, end_members=ends)
    found = mixing_enthalpy_meV(point)
    assert (found.mean, found.error) == pytest.approx((20 + 10, 10))


def test_strength_is_the_first_peak_and_not_what_the_pieces_do():
    strain = np.linspace(0.002, 0.3, 150)
    noise = np.random.default_rng(11).normal(0, 0.05, 150)
    stress = np.select([strain <= 0.1001, strain < 0.25], [200 * strain, 2], 50) + noise
    found = find_strength(strain, stress)
    assert (found.stress_GPa, found.strain, found.modulus_GPa) == pytest.approx(
        (20, 0.1, 200), 0.03
    )
    assert found.failed and not find_strength(strain, 5 * strain + 6 * noise).failed


@pytest.mark.parametrize(("samples", "warning"), [(150, "raise max_strain"), (0, "blew up")])
def test_a_cell_that_never_failed_gives_only_a_bound(samples, warning):
    strain = np.linspace(0.002, 0.3, 150)[:samples]
    point = point_of("tensile", [{"strain": strain, "stress_GPa": 100 * strain, "left_sites": [0]}])
    assert warning in properties()["tensile"].warnings(point)[0]
