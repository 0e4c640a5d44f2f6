"""Runs on node1 of 250, with the output of tests/unit/scale on stdin. Every run's result is checked."""
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import processes
from places import CLUSTER, PROGRAMS

NODES = 250
ROUNDS, SHORT_ROUNDS = 5, 21
REPORT = CLUSTER / "report.json"

TARGET_RANKS, RANKS_PER_NODE, FANOUT = 1280000, 128, 32
LEVELS, WIDTH = 3, 22  # of the tree for 10,000 nodes
# Assumed, where the rest is measured.
ROUND_TRIPS_IN_A_HOP, ROUND_TRIP_MS, NETWORK_BYTES_PER_MS = 6, 0.2, 1.25e6
PUT_BYTES = 62


def hydrun(nodes, ranks_per_node, *words):
    return ["hydrun", "-hosts", f"node[1-{nodes}]", "-ppn", str(ranks_per_node), "-n", str(nodes * ranks_per_node),
            *map(str, words)]


def require(holds, complaint):
    if not holds:
        sys.exit(complaint)


def own_node_cpu_ms():
    return int(re.search(r"usage_usec (\d+)", (CLUSTER / "node1/cgroup/cpu.stat").read_text())[1]) / 1000


def timed(command, lines=()):
    """The time that it takes, and the CPU time of all that runs on node1 meanwhile, in ms."""
    cpu, began = own_node_cpu_ms(), time.monotonic()
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    elapsed = (time.monotonic() - began) * 1000
    require(not result.returncode and sorted(result.stdout.splitlines()) == sorted(lines),
            f"{command} failed: {result.stdout[:500]}{result.stderr[:500]}")
    time.sleep(0.05 + elapsed / 4000)  # the nodes tidy up
    return elapsed, own_node_cpu_ms() - cpu


def medians(rounds, command, lines=()):
    return [statistics.median(column) for column in zip(*(timed(command, lines) for _ in range(rounds)))]


@contextmanager
def holding(size):
    command = hydrun(NODES, size // NODES, "--report", REPORT, PROGRAMS / "pmi-hold")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as run:
        try:
            yield run, {int(words[1]): int(words[3]) for words in (run.stdout.readline().split() for _ in range(size))}
        finally:
            run.kill()


def most_links():
    """Established connections to or from hydrad's port, 6840, on any one node."""
    keepers = ((CLUSTER / f"node{node}/ns").readlink().parent.name for node in range(1, NODES + 1))
    tables = (processes.read(pid, "net/tcp") + processes.read(pid, "net/tcp6") for pid in keepers)
    return max(len(re.findall(r":1AB8 (?:\S+ )?01 ", table)) for table in tables)


def kill_a_rank(size, victim):
    with holding(size) as (run, pids):
        links = most_links()
        time.sleep(1)
        killed = time.monotonic()
        os.kill(pids[victim], signal.SIGKILL)
        status = run.wait()
        elapsed = (time.monotonic() - killed) * 1000
    report = json.loads(REPORT.read_text())
    found = [status, *map(report["cause"].get, ("kind", "rank", "host", "pid")), report["casualties"]]
    wanted = [137, "signal", victim, f"node{victim * NODES // size + 1}", pids[victim],
              f"0-{victim - 1},{victim + 1}-{size - 1}"]
    require(found == wanted, f"the verdict on a killed rank is wrong: {report}")
    require(not any(map(processes.is_alive, pids.values())), "ranks outlived hydrun")
    return elapsed, links


def run_for_real():
    print(f"== {NODES} nodes, for real; medians of {ROUNDS}")
    timed(hydrun(NODES, 4, "sh", "-c", "echo $PMI_RANK $(uname -n)"),
          [f"{rank} node{rank // 4 + 1}" for rank in range(NODES * 4)])
    for ranks in 1, 4:
        print(f"launch {NODES}x{ranks}: {medians(ROUNDS, hydrun(NODES, ranks, '/bin/true'))[0]:.0f} ms", flush=True)
    for ranks in 4, 16:
        exchange = hydrun(NODES, ranks, PROGRAMS / "pmi-exchange", 2)
        elapsed = medians(ROUNDS, exchange, [f"exchanged among {NODES * ranks}"])[0]
        print(f"PMI exchange {NODES}x{ranks}: {elapsed:.0f} ms", flush=True)
    times, links = zip(*(kill_a_rank(NODES * 4, 100 + 211 * turn) for turn in range(ROUNDS)))
    print(f"one rank of {NODES}x4 killed, to hydrun's return: {statistics.median(times):.0f} ms")
    print(f"most links on a node: {max(links)}", flush=True)


def simulated_ms(simulation, scenario):
    """hydrun's CPU time, and a node's time to store the puts."""
    found = re.search(rf"^{scenario}: .* ([\d.]+) s of CPU.*\n.*storing the puts ([\d.]+) s", simulation, re.MULTILINE)
    return float(found[1]) * 1000, float(found[2]) * 1000


def estimate(simulation):
    def measure(nodes, ranks, fanout):
        return medians(SHORT_ROUNDS, hydrun(nodes, ranks, "--fanout", fanout, "/bin/true"))

    print(f"== Costs; medians of {SHORT_ROUNDS}")
    for thread in Path("/proc").glob("[0-9]*/task/*"):  # the cluster's alone, with its daemons
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, int(thread.name), -19)
    (alone, _), (pair, pair_cpu) = measure(1, 1, 1), measure(2, 1, 1)
    hop = (measure(FANOUT + 1, 1, 1)[0] - pair) / (FANOUT - 1)
    child = (measure(FANOUT + 1, 1, FANOUT)[1] - pair_cpu) / (FANOUT - 1)
    node = measure(1, RANKS_PER_NODE, 1)[0]
    root = simulated_ms(simulation, "block")[0]
    root_with_puts, storing = simulated_ms(simulation, f"puts-of-{PUT_BYTES}-bytes")
    print(f"hop: {hop:.2f} ms for each further node of a chain (--fanout 1)\n"
          f"child: {child:.2f} ms of the parent node's CPU for each further child\n"
          f"node: {node:.1f} ms for {RANKS_PER_NODE} ranks on one node ({alone:.1f} ms for one)\n"
          f"root: {root:.0f} ms of hydrun's CPU in the simulation")

    network = ROUND_TRIPS_IN_A_HOP * ROUND_TRIP_MS
    launch = LEVELS * (hop + WIDTH * child + network) + node + root
    sending = max(root_with_puts - root, WIDTH * TARGET_RANKS * PUT_BYTES / NETWORK_BYTES_PER_MS)
    print(f"== ESTIMATE, not a measurement: /bin/true on 10,000 nodes x {RANKS_PER_NODE} ranks\n"
          f"{LEVELS} levels x (hop + {WIDTH} x child + {network:.1f} ms of network) + node + root = "
          f"{launch / 1000:.2f} s\n"
          f"a PMI barrier with {PUT_BYTES} bytes from each rank adds {(sending + storing) / 1000:.1f} s: "
          f"{sending / 1000:.1f} s to encrypt and send {WIDTH} copies, {storing / 1000:.1f} s to store them\n"
          f"It assumes nodes like this machine, {ROUND_TRIP_MS} ms a round trip, 10 Gbit/s, no slow node, "
          "and host names, users and the program all cached.")


if __name__ == "__main__":
    simulation_output = sys.stdin.read()
    run_for_real()
    estimate(simulation_output)
