"""How it is measured. Each function runs one trial, checks its result and returns one figure."""
import os
import signal
import subprocess
import time
from collections import Counter
from functools import lru_cache
from pathlib import Path

import processes
from places import PROGRAMS
from trial import Failed

MEGABYTE = 10**6
LINE_BYTES = 80
STREAM_MEGABYTES = 32
STDIN_MEGABYTES = 64
SETTLE_SECONDS = 0.1
IDLE_SECONDS = 2


def check_placement(trial):
    """Untimed. It warms the caches, and a launcher cannot win by starting too few ranks, or all of them here."""
    workload = trial.workload
    trial.start("/bin/uname", "-n", plain=True)
    trial.finish()
    placed = Counter(line.split()[-1] for line in trial.output().splitlines() if "node" in line)
    if "nodes" in trial.launcher.abilities:
        wanted = dict.fromkeys(workload.hosts, workload.ranks_per_node)
    else:
        wanted = {"node1": workload.size}
    if placed != wanted:
        trial.fail("the ranks did not run where they were asked to")


def launch(trial):
    trial.start("/bin/true")
    return trial.finish() * 1000


def runs_per_second(trial):
    milliseconds = []
    while sum(milliseconds) < 400:
        milliseconds.append(launch(trial))
    return 1000 * len(milliseconds) / sum(milliseconds)


def pmi_exchange(gets, trial):
    trial.start(PROGRAMS / "pmi-exchange", gets)
    return trial.finish(f"exchanged among {trial.workload.size}\n") * 1000


def mpi_init(library, trial):
    trial.start(PROGRAMS / library / "allreduce")
    return trial.finish(f"size {trial.workload.size} ") * 1000


def mpi_spawn(trial):
    trial.start(PROGRAMS / "mpich5/dynamic", "spawn", "1", PROGRAMS / "mpich5/dynamic", "describe")
    return trial.finish("merged size 2 ") * 1000


@lru_cache(maxsize=None)
def file_of_lines(line_bytes, megabytes):
    path = Path(f"lines-{line_bytes}-{megabytes}").absolute()
    path.write_bytes((b"x" * (line_bytes - 1) + b"\n") * (megabytes * MEGABYTE // line_bytes))
    return path


def writer(path):
    """It writes 4 kB at a time, as printf does to a pipe."""
    return "/bin/dd", f"if={path}", "bs=4096", "status=none"


def output(trial, line_bytes=LINE_BYTES, megabytes=STREAM_MEGABYTES):
    path = file_of_lines(line_bytes, megabytes)
    total = trial.workload.size * path.stat().st_size
    with subprocess.Popen(["wc", "-lc"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as counter:
        trial.start(*writer(path), stdout=counter.stdin)
        counter.stdin.close()
        seconds = trial.finish()
        lines, size = map(int, counter.stdout.read().split())
    if lines < total // line_bytes or size < total:
        trial.fail(f"{size} of {total} bytes arrived")
    return total / MEGABYTE / seconds


def output_to_files(trial):
    trial.start(*writer(file_of_lines(LINE_BYTES, STREAM_MEGABYTES)))
    seconds = trial.finish()
    sizes = []
    for path in Path().glob("rank.*"):
        sizes.append(path.stat().st_size)
        path.unlink()
    if sizes != [STREAM_MEGABYTES * MEGABYTE] * trial.workload.size:
        trial.fail(f"the files had {sizes} bytes")
    return sum(sizes) / MEGABYTE / seconds


def standard_input(trial):
    path = file_of_lines(LINE_BYTES, STDIN_MEGABYTES)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as source:
        trial.start("/usr/bin/wc", "-lc", stdin=source.stdout)
    size = path.stat().st_size
    return STDIN_MEGABYTES / trial.finish(f"{size // LINE_BYTES} {size}\n")


def start_holding(trial):
    trial.start(PROGRAMS / "pmi-hold")
    ranks = trial.await_ranks()
    time.sleep(SETTLE_SECONDS)
    return ranks


def kill_to_return(trial):
    ranks = start_holding(trial)
    killed = time.monotonic()
    os.kill(ranks[len(ranks) * 5 // 8], signal.SIGKILL)
    seconds = trial.wait() - killed
    if any(map(processes.is_alive, ranks)):
        trial.remarks.add("returned while ranks were alive")
    if trial.process.returncode in (0, -signal.SIGKILL):
        trial.fail("did not report the rank's death")
    return seconds * 1000


def helper_memory(trial):
    """What a run adds to a remote node besides its ranks: for hydrun, the shepherd."""
    ranks = start_holding(trial)
    helpers = processes.pids_on(trial.workload.hosts[0]) - trial.pids_before - set(ranks)
    return sum(map(processes.pss_kilobytes, helpers))


def idle_cpu(trial):
    name = trial.launcher.daemon
    daemons = [pid for pid in processes.pids_on(trial.workload.hosts[0]) if processes.read(pid, "comm") == name + "\n"]
    if not daemons:
        raise Failed(f"{name} is not running")
    before = sum(map(processes.cpu_nanoseconds, daemons))
    time.sleep(IDLE_SECONDS)
    return (sum(map(processes.cpu_nanoseconds, daemons)) - before) / 1000 / IDLE_SECONDS
