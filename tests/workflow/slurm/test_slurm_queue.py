"""The queue against a stand-in for SLURM, for what a real one cannot be made to do quickly."""

from types import SimpleNamespace

import pytest

from mdflow.core.errors import InputError, MdflowError
from mdflow.workflow.slurm import commands, refusals
from mdflow.workflow.slurm.queue import FORGOTTEN, Queue, Refusal, Ticket

# From SLURM's page "Job State Codes".
ENDS = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY TIMEOUT"
OTHERS = """PENDING RUNNING SUSPENDED COMPLETING CONFIGURING EXPEDITING LAUNCH_FAILED POWER_UP_NODE
RECONFIG_FAIL REQUEUED REQUEUE_FED REQUEUE_HOLD RESIZING RESV_DEL_HOLD REVOKED SIGNALING
SPECIAL_EXIT STAGE_OUT STOPPED UPDATE_DB"""
SILENCE = "Unable to contact slurm controller (connect failure)"
POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"


class Cluster:
    def __init__(self):
        self.now, self.sent, self.cancelled = 0.0, [], []
        self.listed, self.refusals = {}, {}
        self.is_silent, self.recorded = False, ""
        self.queue, self.tickets = Queue("study", 2, lambda: False), []

    def call(self, program, *arguments, **_):
        if self.is_silent:
            raise MdflowError(SILENCE)
        if program == "scancel":
            self.cancelled += arguments[1:]
        rows = ("\t".join([number, *row]) for number, row in self.listed.items())
        return "\n".join(rows) if program == "squeue" else self.recorded

    def add(self, name="a", pool=None):
        def submit():
            self.sent.append((name, self.now))
            if pool in self.refusals:
                raise MdflowError(self.refusals[pool])
            self.show(number := str(len(self.sent)), "RUNNING", name=name)
            return number

        self.tickets.append(Ticket(name, submit, lambda: False, pool))
        return self.tickets[-1]

    def show(self, number, state, reason="None", partitions="cpu", name="a"):
        self.listed[number] = [state, reason, partitions, name]

    def wait(self, seconds):
        """The states in which tickets have ended meanwhile."""
        ends = []
        for _ in range(seconds):
            for ticket, state in self.queue.advance(list(self.tickets)):
                self.tickets.remove(ticket)
                ends.append(state)
            self.now += 1
        return ends


@pytest.fixture
def cluster(monkeypatch):
    made = Cluster()
    monkeypatch.setattr(commands, "call", made.call)
    monkeypatch.setattr(refusals, "time", SimpleNamespace(monotonic=lambda: made.now))
    return made


@pytest.fixture
def running(cluster):
    cluster.add()
    assert cluster.wait(1) == []
    return cluster


@pytest.mark.parametrize("state", [*ENDS.split(), *OTHERS.split(), "YET_TO_BE_INVENTED"])
def test_only_a_terminal_state_is_an_end(running, state):
    running.show("1", state)
    assert running.wait(100) == ([state] if state in ENDS.split() else [])
    assert len(running.sent) == 1


def test_preemption_costs_no_attempt(running):
    for number in "12345":
        running.show(number, "PREEMPTED")
        assert running.wait(40) == []
    assert running.tickets[0].number == "6"


@pytest.mark.parametrize(
    ("recorded", "end"), [("", FORGOTTEN), ("RUNNING", FORGOTTEN), ("CANCELLED by 0", "CANCELLED")]
)
def test_it_takes_two_absences_in_a_row_and_silence_is_none(running, recorded, end):
    (ticket,), running.recorded = running.tickets, recorded
    for _ in range(3):
        running.listed.clear()
        while not ticket.absences:
            assert running.wait(1) == []
        running.is_silent = True
        assert running.wait(1000) == []
        running.is_silent = False
        running.show("1", "RUNNING")
        assert running.wait(400) == []
    running.listed.clear()
    assert running.wait(40) == [end]


@pytest.mark.parametrize(
    "message",
    [
        f"QOSMaxSubmitJobPerUserLimit; {POLICY}",
        f"AssocGrpSubmitJobsLimit; {POLICY}",
        "Required partition not available (inactive or drain)",
        "Resource temporarily unavailable",
        SILENCE,
    ],
)
def test_a_passing_refusal_is_waited_out_and_holds_back_no_other_pool(cluster, message, capsys):
    cluster.refusals["gpu"] = message
    tickets = [cluster.add("a", "gpu"), cluster.add("b", "gpu"), cluster.add("c", "cpu")]
    assert cluster.wait(1000) == []
    assert [now for name, now in cluster.sent if name == "a"] == [
        0,
        5,
        15,
        35,
        75,
        155,
        315,
        615,
        915,
    ]
    assert [bool(ticket.number) for ticket in tickets] == [False, False, True]
    assert capsys.readouterr().out.count(message) == 7
    cluster.refusals.clear()
    cluster.wait(300)
    assert all(ticket.number for ticket in tickets)


def test_a_job_whose_sbatch_timed_out_is_not_sent_twice(cluster):
    cluster.refusals[None] = "Socket timed out on send/recv operation"
    ticket = cluster.add()
    cluster.wait(1)
    cluster.show("76", "COMPLETING")
    cluster.show("77", "PENDING")
    cluster.show("78", "FAILED")
    assert (cluster.wait(100), ticket.number, len(cluster.sent)) == ([], "77", 1)


@pytest.mark.parametrize(
    "message",
    [f"QOSMaxWallDurationPerJobLimit; {POLICY}", "Invalid qos", "Name a project and try again"],
)
def test_any_other_refusal_is_final(cluster, message):
    cluster.refusals[None] = message
    cluster.add()
    with pytest.raises(Refusal):
        cluster.wait(1)


def test_a_job_never_waits_for_ever_in_silence(running, capsys):
    running.show("1", "PENDING", "JobHeldAdmin")
    running.wait(100)
    assert capsys.readouterr().out.count("`scontrol release 1`") == 1
    running.show("1", "PENDING", "launch failed requeued held")
    running.wait(31)
    assert set(running.cancelled) == {"1"}
    running.show("1", "PENDING", "PartitionTimeLimit", "short,long")
    running.wait(100)
    running.show("1", "PENDING", "QOSMaxJobsPerUserLimit")
    running.wait(100)
    assert "QOSMaxJobsPerUserLimit" in capsys.readouterr().out


@pytest.mark.parametrize(
    "reason",
    [
        "PartitionTimeLimit",
        "MaxMemPerLimit",
        "AssocMaxCpuPerJobLimit",
        "Job's account not permitted to use this partition (gpu allows cards not root)",
        "Job's QOS not permitted to use this partition (gpu allows two-jobs not normal)",
    ],
)
def test_a_queued_job_that_can_never_start_is_a_refusal(running, reason):
    running.show("1", "PENDING", reason)
    with pytest.raises(Refusal, match=reason[:20]):
        running.wait(31)


def test_a_question_is_repeated_only_while_that_can_help(monkeypatch):
    pauses, errors = [], [InputError("sinfo is not on PATH"), *[MdflowError(SILENCE)] * 3]
    monkeypatch.setattr(refusals, "time", SimpleNamespace(monotonic=float, sleep=pauses.append))

    def ask():
        raise errors.pop()

    with pytest.raises(InputError):
        refusals.patiently(ask)
    assert pauses == [5, 10, 20]


def test_a_jobs_number_is_found_among_a_sites_notices():
    assert commands.submit("printf 'You have 300 hours left\\n42\\n'", "") == "42"
    with pytest.raises(MdflowError, match="no job number"):
        commands.submit("echo You have 300 hours left", "")


@pytest.mark.parametrize(
    ("limit", "minutes"), [("2-12:00:00", 3600), ("20:00:00", 1200), ("30:00", 30), ("n/a", None)]
)
def test_partition_limits(limit, minutes):
    assert commands.limit_in_minutes(limit) == minutes
