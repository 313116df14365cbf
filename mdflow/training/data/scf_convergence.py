"""Whether a DFT code's electrons settled, from its output. It imports nothing of mdflow's."""

import re

_VASP_STEPS = {
    # format: (what ends an ionic step, what marks each of its electronic steps)
    "vasp-out": (b"FREE ENERGIE OF THE ION-ELECTRON SYSTEM", b"- Iteration "),
    "vasp-xml": (b"</calculation>", b"<scstep>"),
}
FORMATS = ("espresso-out", *_VASP_STEPS)


def unconverged_steps(text: bytes, form: str) -> set:
    """The indices of the ionic steps whose self-consistent field (SCF) failed."""
    if form == "espresso-out":
        # With scf_must_converge off, pw.x reports convergence whatever its accuracy.
        limit = re.search(rb"convergence threshold\s*=\s*([\d.E+-]+)", text)
        failed = set()
        for index, step in enumerate(text.split(b"Forces acting on atoms")):
            reached = re.findall(rb"estimated scf accuracy\s*<\s*([\d.E+-]+)", step)
            is_rough = limit and reached and float(reached[-1]) > 1.1 * float(limit[1])
            if is_rough or b"convergence NOT achieved" in step:
                failed.add(index)
        return failed
    # VASP 5 says that EDIFF is reached even when it has only run out of steps.
    end, mark = _VASP_STEPS[form]
    limit = re.search(rb'NELM(?:">|\s*=)\s*(\d+)', text)
    counts = [step.count(mark) for step in text.split(end)]
    return {index for index, count in enumerate(counts) if limit and count >= int(limit[1])}
