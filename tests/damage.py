"""Files as accidents and editors leave them, for the tests of every reader."""

import random

SPLINTERS = [
    *(b"", b" ", b"\n", b"#", b'"', b"=", b":", b"-", b",", b"e", b"0", b"7", b"\xff", b"\0"),
    *(b" nan ", b" 1e999 ", b" 1e300 ", b" -1 ", b"99999999999999999999", b"[", b"\\"),
]

RESAVED = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "converted twice": lambda text: text.replace("\n", "\r\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "pasted from a page": lambda text: ("\u200b" + text.replace(" ", "\xa0")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "comments": lambda text: f"\n# 4.2 Å\n{text}\n\n# end".encode("cp1252"),
    "fortran": lambda text: text.replace("e-0", "D-0").replace("e+0", "d+0").encode(),
}


def mutations(text, count):
    """Seeded copies of the text, each with a few bytes or lines changed."""
    chance = random.Random(0)
    for _ in range(count):
        data = text.encode()
        for _ in range(chance.randint(1, 3)):
            if chance.random() < 0.2:
                lines = data.splitlines(keepends=True) or [b""]
                lines[chance.randrange(len(lines))] = chance.choice([b"", *lines])
                data = b"".join(lines)
            else:
                at = chance.randrange(len(data) + 1)
                data = data[:at] + chance.choice(SPLINTERS) + data[at + chance.randint(0, 3) :]
        yield data
