from dataclasses import asdict

import pytest
from models import toy_model

from mdflow.core.errors import MdflowError
from mdflow.core.formats.nep_file import write_nep
from mdflow.training.fit.gpumd_trainer import check_keys, format_nep_in, train_with_gpumd
from mdflow.training.fit.nep_in import read_settings, settings_from_keys

KEYS = {"type": ["Mg", "Ni", "O"], "cutoff": [4, 3.3], "n_max": [4, 4], "basis_size": [8, 8]}
KEYS |= {"neuron": 8, "zbl": 1.8, "generation": 1000}
# The keywords of GPUMD 3.9's parser, all of which 5.6 keeps, and how many values both take.
TAKES = dict.fromkeys(("version", "model_type", "prediction", "neuron", "zbl", "force_delta"), 1)
TAKES |= dict.fromkeys(("batch", "population", "generation"), 1)
TAKES |= {f"lambda_{name}": 1 for name in ("1", "2", "e", "f", "v", "shear")}
TAKES |= {"cutoff": 2, "n_max": 2, "basis_size": 2, "l_max": 3, "type": 4, "type_weight": 3}
PARAMETERS = 3 * 32 * 8 + 1 + 2 * 5 * 9 * 9


def test_every_keyword_of_gpumd_3_9_is_written_and_no_other():
    rows = {key: values for key, *values in map(str.split, format_nep_in(KEYS).splitlines())}
    assert {key: len(values) for key, values in rows.items()} == TAKES
    assert next(iter(rows)) == "version" and list(rows).index("type") == 1
    assert (rows["l_max"], rows["generation"]) == (["4", "2", "0"], ["1000"])
    assert float(rows["lambda_1"][0]) == pytest.approx((1e-6 * PARAMETERS / 3) ** 0.5)


def test_the_written_keys_mean_what_was_asked(tmp_path):
    keys = KEYS | {"l_max": [5, 2, 0, 1], "type_weight": [1, 2, 3], "use_typewise_cutoff_zbl": 0.6}
    (tmp_path / "nep.in").write_text(format_nep_in(keys))
    unjudged = dict.fromkeys(("given", "path", "notes"))
    written, asked = read_settings(tmp_path / "nep.in"), settings_from_keys(keys)
    assert asdict(written) | unjudged == asdict(asked) | unjudged


def test_the_second_number_of_batch_reaches_gpumd():
    assert "\nbatch 1000 1\n" in format_nep_in(KEYS | {"batch": "1000 1"})
    assert "\nbatch 20\n" in format_nep_in(KEYS | {"batch": [20, 0]})


@pytest.mark.parametrize(
    "keys", [{"n_max": [4, 9]}, {"neuron": 121}, {"use_typewise_cutoff": []}, {"l_max": [1, 0]}]
)
def test_what_only_older_trainers_took_is_refused(keys):
    with pytest.raises(MdflowError, match=f"GPUMD.*{next(iter(keys))}"):
        check_keys(KEYS | keys)


def attempt(folder, run, earlier_fit=None, **keys):
    options = {"run": run, "folder": folder, "earlier_fit": earlier_fit, "say": print}
    return train_with_gpumd([], [], KEYS | keys, **options)


def test_a_killed_fit_goes_on_from_its_last_whole_state(tmp_path):
    def killed_after(generations, rows):
        def run(work):
            (work / "loss.out").write_text(f"100 0.5\n{generations} 0.4\n")
            (work / "nep.restart").write_text(f"{generations} 0.1\n" * rows)
            raise KeyboardInterrupt

        return run

    def finish(work):
        seen.append(((work / "nep.in").read_text(), (work / "nep.restart").read_text()))
        write_nep(work / "nep.txt", toy_model())

    seen = []
    for run in (killed_after(300, PARAMETERS), killed_after(200, PARAMETERS - 1)):
        with pytest.raises(KeyboardInterrupt):
            attempt(tmp_path / "first", run)
    attempt(tmp_path / "first", finish)
    attempt(tmp_path / "second", finish, earlier_fit=tmp_path / "first")
    assert "generation 700\n" in seen[0][0] and "generation 1000\n" in seen[1][0]
    assert seen[0][1] == seen[1][1] == "300 0.1\n" * PARAMETERS


def test_a_missing_or_foreign_model_is_not_taken(tmp_path):
    with pytest.raises(MdflowError, match=r"no usable nep\.txt: cannot read"):
        attempt(tmp_path, lambda work: None)
    with pytest.raises(MdflowError, match="another neuron"):
        attempt(tmp_path, lambda work: write_nep(work / "nep.txt", toy_model()), neuron=20)
