"""For `chaos` and `starve`: runs on a test cluster, seen by root on node1, and what must hold after any fault."""
import json
import os
import pwd
import re
import select
import signal
import subprocess
import time
from pathlib import Path

PATIENCE = int(os.environ.get("HYDRAD_TEST_TIME_LIMIT", 60))
PROGRAMS = Path(os.environ["HYDRAD_TEST_PROGRAMS"])
CLUSTER = Path(os.environ["HYDRAD_CLUSTER"])
USER = pwd.getpwnam("member")
AS_USER = ["setpriv", "--reuid", str(USER.pw_uid), "--regid", str(USER.pw_gid), "--init-groups"]
RANKS_PER_NODE = 2
LINES = 100


def await_that(holds, complaint):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, complaint()
        time.sleep(0.005)


def read(path):
    """Empty once the process or the cgroup has gone."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def name_of(pid):
    return read(f"/proc/{pid}/comm").strip()


def send(pid, number):
    """Whether there was such a process."""
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return False
    return True


def ends_within(pid, seconds):
    try:
        with open(os.pidfd_open(pid), "rb", buffering=0) as process:
            return bool(select.select([process], [], [], seconds)[0])
    except ProcessLookupError:
        return True


def members(cgroup):
    return {int(pid) for directory, _, _ in os.walk(cgroup) for pid in read(f"{directory}/cgroup.procs").split()}


class Node:
    def __init__(self, number):
        self.number = number
        self.name = f"node{number}"
        self.directory = CLUSTER / self.name
        self.cgroup = (self.directory / "cgroup").resolve()
        self.enter = ["nsenter", *(f"--{option}={self.directory}/ns/{file}" for option, file in
                                   (("net", "net"), ("uts", "uts"), ("ipc", "ipc"), ("mount", "mnt")))]
        self.daemon = int(read(self.directory / "hydrad.pid"))
        self.started = None
        self.bystanders = members(self.cgroup / "login")

    def run(self, *command, **options):
        return subprocess.run([*self.enter, *command], capture_output=True, text=True, timeout=PATIENCE, **options)

    def processes(self):
        return (members(self.cgroup / "login") | members(self.cgroup / "runs")) - self.bystanders

    def leftovers(self):
        return [f"{name_of(pid)} {pid} on {self.name}" for pid in self.processes()] + \
            [entry.path for tree in ("login", "runs") for entry in os.scandir(self.cgroup / tree) if entry.is_dir()]

    def daemon_lives(self):
        return re.search(r"^State:\s[^ZX]", read(f"/proc/{self.daemon}/status"), re.M)

    def end_daemon(self, number=signal.SIGTERM):
        os.kill(self.daemon, number)
        assert ends_within(self.daemon, PATIENCE), f"hydrad on {self.name} does not end"

    def start_daemon(self, *wrapper):
        script = f'echo $$ >{self.cgroup}/services/cgroup.procs; exec "$@"'
        note_pid = ["sh", "-c", f'echo $$ >{self.directory}/hydrad.pid; exec "$@"', "sh"]
        with open(self.directory / "hydrad.log", "a") as log:
            self.started = subprocess.Popen(
                ["sh", "-c", script, "sh", *self.enter, *wrapper, *note_pid, "hydrad", "--config",
                 self.directory / "hydrad.conf", "--state-dir", self.directory / "state"],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        await_that(lambda: self.run("hydractl", "status").returncode == 0,
                   lambda: f"hydrad on {self.name} does not start")
        self.daemon = int(read(self.directory / "hydrad.pid"))


class Run:
    """One hydrun of pmi-talk, by an ordinary user."""

    def __init__(self, nodes, *options, wrapper=(), limiter=()):
        self.nodes = nodes
        Path("report.json").unlink(missing_ok=True)
        with open("run.out", "w") as out, open("run.err", "w") as err:
            self.process = subprocess.Popen(
                [*wrapper, *AS_USER, *limiter, "hydrun", "--report", "report.json", *options,
                 "-hosts", f"node[1-{len(nodes)}]", "-ppn", str(RANKS_PER_NODE), PROGRAMS / "pmi-talk", str(LINES)],
                stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        self.began = time.monotonic()

    def ends_within(self, seconds):
        return self.process.poll() is not None or ends_within(self.process.pid, seconds)

    def wait(self, seconds=PATIENCE):
        """Sets `status`, `said`, and `cause`, which is None if there is no report."""
        assert self.ends_within(seconds), f"it hangs, with {self.leftovers()}"
        self.status = self.process.wait()
        self.lifetime = time.monotonic() - self.began
        self.output_size = os.path.getsize("run.out")
        self.said = read("run.err")
        self.report = json.loads(read("report.json") or "null")
        self.cause = self.report and self.report["cause"]
        assert self.status != 255, "status 255"
        assert not self.report or self.status < 0 or self.status == self.report["exit_status"], \
            f"status {self.status} is not the report's"
        if self.status == 0:
            self.check_output(read("run.out"))

    def check_output(self, text):
        lines = {}
        for line in text.splitlines():
            rank, _, rest = line.partition(" ")
            lines.setdefault(rank, []).append(rest)
        whole = [f"{stage} {line}" for stage in range(3) for line in range(LINES)]
        assert lines == {str(rank): whole for rank in range(len(self.nodes) * RANKS_PER_NODE)}, "output was lost"

    def leftovers(self):
        return [thing for node in self.nodes for thing in node.leftovers()]

    def check_aftermath(self):
        await_that(lambda: not self.leftovers(), lambda: f"left behind: {self.leftovers()}")
        for node in self.nodes:
            assert node.daemon_lives(), f"hydrad on {node.name} died: {read(node.directory / 'hydrad.log')[-500:]}"


def clear_up(nodes):
    """After a failure, so that it is not counted again with each later run."""
    for node in nodes:
        while pids := node.processes():
            for pid in pids:
                send(pid, signal.SIGKILL)
        subprocess.run(["find", node.cgroup / "login", node.cgroup / "runs", "-mindepth", "1", "-type", "d", "-delete"],
                       stderr=subprocess.DEVNULL)


def healthy_run(nodes, *options):
    run = Run(nodes, *options)
    run.wait()
    news = [line for line in run.said.splitlines() if "hydrun: waiting for " not in line]  # the machine may be slow
    assert run.status == 0 and not news, f"a run with no fault failed: {run.said}"
    run.check_aftermath()
    return run
