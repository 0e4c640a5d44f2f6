#!/usr/bin/env bats
# hydrad under systemd, with the installed units.

source "$BATS_TEST_DIRNAME/helpers.bash"

setup_file() {
    start_guest --cgroup-v2
}

property() {
    as_root systemctl show --value --property "$1" hydrad.service
}

# changed PROPERTY OLD: it has a new value, and the service is up.
changed() {
    [[ $(property "$1") != "$2" && $(property ActiveState) = active ]]
}

has_journal_entry() {
    as_root journalctl --output json "$@" >journal.json
    [[ -s journal.json ]]
}

# Both runs were started before the daemon was replaced: one is let finish, and a rank of the other is killed.
expect_runs_survive() {
    local old_daemon healthy
    old_daemon=$(property MainPID)
    on guest hydrun -n 2 sh -c 'echo started; until [ -e finish ]; do sleep 0.2; done; echo finished' \
        &>healthy.out 3>&- &
    healthy=$!
    start_sleepers 2
    await has_lines 2 started healthy.out

    "$@"
    await changed MainPID "$old_daemon"
    await_witness
    await daemon_says '.runs | length == 2 and all(.user == "alice")'

    touch finish
    wait "$healthy"
    [[ $(paste -s healthy.out) = $'started\tstarted\tfinished\tfinished' ]]
    kill_as_root KILL "$(pid_of_rank 1)"
    finish
    expect_cause kind=signal rank=1 sender.pid="$sender"
    recall "$(jq -r .run report.json)"
    expect_cause kind=signal rank=1 sender.pid="$sender"
    expect_nothing_left
}

counts_a_fault() {
    as_root hydractl failures --json | jq -se '.[0] | .host == "guest" and .faults == 1 and .causes.hardware == 1'
}

upgrade() {
    guest install
    as_root sh -ec 'systemctl daemon-reload; systemctl restart hydrad'
}

@test "enabling it is all it takes, and without munged it says so and serves its own node" {
    [[ $(property Type) = notify && $(property ActiveState) = active ]]
    daemon_says '.munge != "ok" and .cgroups == "ok" and .records == "ok"'
    await as_root sh -c 'journalctl --unit hydrad --output cat | grep -qi munge'
    launch -n 2 cat /proc/self/cgroup
    expect_success
    has_lines 2 '/rank-[01]$'
}

@test "a verdict is in the journal, with fields" {
    launch -n 2 sh -c 'exit $((3 * PMI_RANK))'
    await has_journal_entry HYDRAD_RUN="$(jq -r .run report.json)" HYDRAD_CAUSE=exit
    expect_json journal.json '.HYDRAD_RANK == "1" and .HYDRAD_EXIT_STATUS == "3" and (.MESSAGE | test("rank 1"))'
}

@test "a program's name forges no field or line in the journal" {
    as_root cp /bin/false $'x\nHYDRAD_NODE_FAULT=forged\n\e[2J'
    launch -n 1 $'./x\nHYDRAD_NODE_FAULT=forged\n\e[2J'
    await has_journal_entry HYDRAD_RUN="$(jq -r .run report.json)"
    expect_json journal.json '(has("HYDRAD_NODE_FAULT") | not) and
        ([.MESSAGE, .HYDRAD_PROGRAM] | all(test("forged") and test("^[ -~]+$")))'
}

# Its processes try again twice a second, since the guest's emulated CPUs would otherwise do nothing else.
@test "a fork bomb in a rank holds up nobody else, and is swept up" {
    wrapper=(prlimit --nproc=150)
    launch_in_background -n 1 perl -e '$SIG{TERM} = "IGNORE"; use POSIX "setsid";
        while (time - $^T < 600) { $pid = fork; setsid unless $pid; next if defined $pid; open FULL, ">", "full"; select undef, undef, undef, 0.5 }'
    await test -e full
    user=daemon on guest hydrun -n 1 grep /rank-0 /proc/self/cgroup
    daemon_says '.runs | any(.user == "alice")'
    send KILL "$(as_root hydractl status --json | jq '.runs[] | select(.user == "alice").shepherd_pid')"
    finish
    expect_cause kind=shepherd-lost
    expect_nothing_left
}

@test "a client starts it through its socket" {
    as_root systemctl --quiet stop hydrad.service
    [[ $(property ActiveState) = inactive ]]
    launch -n 1 sh -c 'exit 4'
    [[ $(property ActiveState) = active ]]
    recall "$(jq -r .run report.json)"
    expect_cause kind=exit exit_code=4
}

@test "a restart leaves running programs alone" {
    expect_runs_survive as_root systemctl restart hydrad
}

@test "so does kill -9" {
    expect_runs_survive send KILL "$(property MainPID)"
}

@test "so does an upgrade" {
    expect_runs_survive upgrade
}

@test "a remote run outlives a restart, in a cgroup outside the service's" {
    as_root systemctl start munge
    first_host=outside
    launch_in_background -hosts guest -n 1 sh -c "cat /proc/self/cgroup; $introduce
        until [ -e finish ]; do sleep 0.2; done"
    await_ranks 1
    as_root systemctl restart hydrad
    touch finish
    finish
    expect_success
    has_lines 1 '/rank-0$'
    [[ $(<out) != *hydrad.service* ]]
}

@test "remote runs outside a job share the CPUs by run, not by process" {
    as_root systemctl start munge
    first_host=outside
    launch -hosts guest -n 1 sh -c 'cd "/sys/fs/cgroup$(sed -n "s/^0:://p" /proc/self/cgroup)/.." && cat cpu.weight cgroup.type'
    expect_success
    expect_out 100 domain
}

@test "a new daemon knows what the kernel logged while there was none" {
    start_sleepers 1
    as_root systemctl stop hydrad.socket hydrad.service
    as_root sh -c 'echo "$1" >/dev/kmsg' sh "NVRM: Xid (PCI:0000:3b:00): 48, pid=$(pid_of_rank 0), name=sleep, DBE"
    as_root systemctl start hydrad
    await_witness
    send ABRT "$(pid_of_rank 0)"
    finish
    expect_cause kind=hardware reason=gpu

    await has_journal_entry HYDRAD_RUN="$(jq -r .run report.json)" HYDRAD_NODE_FAULT=hardware
    await counts_a_fault
    as_root hydractl metrics >metrics.txt
    has_lines 1 '^hydrad_hardware_failures_total 1$' metrics.txt
}

@test "the watchdog is fed, and replaces a daemon that hangs" {
    [[ $(property WatchdogUSec) != @(0|infinity) ]]
    as_root sh -ec 'mkdir /run/systemd/system/hydrad.service.d
        printf "[Service]\nWatchdogSec=6\nWatchdogSignal=SIGKILL\n" >/run/systemd/system/hydrad.service.d/short.conf
        systemctl daemon-reload; systemctl reset-failed hydrad; systemctl restart hydrad'
    daemon=$(property MainPID)
    await changed WatchdogTimestampMonotonic "$(property WatchdogTimestampMonotonic)"
    [[ $(property MainPID) = "$daemon" ]]
    send STOP "$daemon"
    await changed MainPID "$daemon"
    daemon_says '.host == "guest"'
}
