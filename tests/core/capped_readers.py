"""Feeds the readers oversized and damaged files, under a cap on memory and CPU time.

test_reader_limits.py runs it, since a cap holds for a whole process.
"""

import json
import resource
import sys
from pathlib import Path

from damage import mutations

from mdflow.core.elements import SYMBOLS
from mdflow.core.errors import InputError
from mdflow.core.formats.nep_file import read_nep
from mdflow.study.yamlfile import read_yaml
from mdflow.training.data.dataset import read_dataset
from mdflow.training.fit.nep_in import read_settings

MORE_BYTES, MORE_SECONDS = 400 * 1024**2, 30
COLUMNS = 'Lattice="4 0 0 0 4 0 0 0 4" Properties=species:S:1:pos:R:3:forces:R:3 energy=-1\n'
NEP = "nep4 {}\ncutoff 5 4 50 20\nn_max {n} {n}\nbasis_size {n} {n}\nl_max 2 2\nANN {} 0\n"
SOUND = {
    read_yaml: "a: &a {b: [1, 4e-4], c: 'x'}\nd:\n\t<<: *a\n\te:\n\t\t- NO\n",
    read_nep: NEP.format("1 C", 1, n=0) + "0.5\n" * 13,
    read_settings: "type 2 Mg O\ncutoff 5 4\nn_max 4 4\nneuron 10\nzbl 1.5\n",
    read_dataset: f"2\n{COLUMNS}Mg 0 0 0 0.1 0 0\nO 2 2 2 -0.1 0 0\n",
}
LAUGHS = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
OVERSIZED = {
    "nested lists": (read_yaml, "a: " + "[" * 30 + "]" * 30),
    "endless nesting": (read_yaml, "a: " + "[" * 500_000),
    "nested aliases": (read_yaml, "a0: &a0 [1]\n" + LAUGHS),
    "aliases of long text": (read_yaml, f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 100_000}]"),
    "many values": (read_yaml, f"a: [{'1,' * 300_000}]"),
    "claimed parameters": (read_nep, NEP.format(f"94 {' '.join(SYMBOLS[1:95])}", 1000, n=24)),
    "claimed elements": (read_nep, NEP.format("1000000000000 C", 1, n=0)),
    "one long line": (read_nep, "nep4 " + "12 " * 10_000_000 + "\n"),
    "claimed atoms": (read_dataset, f"1000000000000\n{COLUMNS}"),
    "absent atoms": (read_dataset, f"20000000\n{COLUMNS}"),
    "claimed columns": (read_dataset, "1\nProperties=species:S:1:pos:R:3:a:R:999999999\n"),
    "claimed neurons": (read_settings, "neuron 1e12\n"),
    "a huge model": (read_nep, 10**10),
    "a huge study": (read_yaml, 10**7),
    "a huge data set": (read_dataset, 10**10),
    "zeros within the limit": (read_dataset, 2 * 10**9),
}


def answer(reader, content, path):
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    try:
        reader(path)
    except InputError as error:
        return str(error)
    return None


if __name__ == "__main__":
    path = Path(sys.argv[1], "input.xyz")
    assert not any(answer(reader, text.encode(), path) for reader, text in SOUND.items())
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    memory = pages * resource.getpagesize() + MORE_BYTES
    seconds = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + MORE_SECONDS
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    answers = {
        name: answer(reader, content if isinstance(content, int) else content.encode(), path)
        for name, (reader, content) in OVERSIZED.items()
    }
    for reader, text in SOUND.items():
        answers[reader.__name__] = [answer(reader, data, path) for data in mutations(text, 200)]
    path.unlink()
    print(json.dumps(answers))
