# What the end-to-end tests share. Each test starts a cluster of its own (see tests/rig/cluster), which it may break,
# and runs in a directory that every user and node can write. A command's output is in the files `out` and `err` there.
# A test file begins with: source "$BATS_TEST_DIRNAME/helpers.bash"
# shellcheck disable=SC2034 # the tests use these variables

source "${BASH_SOURCE[0]%/*}/../rig/lib/paths.bash"

programs=$HYDRAD_TEST_PROGRAMS
user=member    # who runs the commands; `user=root launch ...` changes it for one
environment=() # NAME=VALUE words for the commands
wrapper=()     # a command that hydrun is started under, such as prlimit

# Seconds after which a command is killed, and an await fails.
time_limit=${HYDRAD_TEST_TIME_LIMIT:-60}

# --- The cluster

cluster() {
    "$source_dir/tests/rig/cluster" "$@"
}

# start_cluster NODES [OPTION...]
start_cluster() {
    [[ -x $programs/foreground ]] || fail "the test programs are not built; run scripts/test, or tests/rig/prepare"
    HYDRAD_CLUSTER=$(mktemp -u "$HYDRAD_TEST_WORK/cluster-XXXXXX")
    export HYDRAD_CLUSTER
    cluster up "$@"
    mkdir -m 777 "$HYDRAD_CLUSTER/work"
    cd "$HYDRAD_CLUSTER/work" || return
}

# Before start_cluster, for a test that the sanitizers would spoil, such as one that limits or measures memory.
without_sanitizers() {
    [[ $HYDRAD_PREFIX != "$HYDRAD_TEST_SANITIZED" ]] || HYDRAD_PREFIX=$HYDRAD_TEST_PLAIN
}

# bats shows this output only if the test fails, as it does if a sanitizer has made a report.
teardown() {
    [[ ${HYDRAD_CLUSTER:-} ]] || return 0
    tail -v -c 3000 "$HYDRAD_CLUSTER"/work/{out,err,report.json} "$HYDRAD_CLUSTER"/node[12]/hydrad.log 2>/dev/null |
        cat -v
    cd / && cluster down
}

# hosts N: node1,node2,...
hosts() {
    seq -s , -f node%g "$1"
}

# use_mpi mpich4|mpich5|mvapich|impi|ompi4|ompi5: sets $mpi to the directory of its programs, or skips the test.
use_mpi() {
    mpi=$programs/$1
    [[ -d $mpi ]] || skip "$(cat "$HYDRAD_TEST_CACHE/mpi/$1.missing")"
    environment+=(UCX_MEM_EVENTS=no) # or each rank of MPICH 5 spins for 0.4 s at start-up
}

# --- Running commands

# on NODE COMMAND...
on() {
    cluster exec --user "$user" "$1" "${environment[@]}" timeout --foreground --verbose -s KILL "$time_limit" "${@:2}"
}

# capture COMMAND...: leaves the result in out, err and $status.
capture() {
    status=0
    "$@" >out 2>err || status=$?
}

# launch ARGUMENT...: hydrun on node1, captured, with its report in report.json.
launch() {
    rm -f report.json
    capture on node1 "${wrapper[@]}" hydrun --report report.json "$@"
}

# launch_in_background ARGUMENT...: the same, and sets $hydrun_pid. `finish` waits for it and sets $status.
launch_in_background() {
    rm -f report.json hydrun.pid out err
    on node1 "$programs/foreground" hydrun.pid "${wrapper[@]}" hydrun --report report.json "$@" >out 2>err 3>&- &
    background_job=$!
    await test -s hydrun.pid
    hydrun_pid=$(<hydrun.pid)
}

finish() {
    status=0
    wait "$background_job" || status=$?
}

# For `sh -c`: a rank says who it is, as tests/programs/fault does.
introduce='echo rank $PMI_RANK pid $$ host $(uname -n)'

# start_sleepers RANKS ARGUMENT...: a run in the background whose ranks have all started, and do nothing.
start_sleepers() {
    launch_in_background -n "$@" sh -c "$introduce; exec sleep 600"
    await_ranks "$1"
}

# launch_until_timeout RANKS ARGUMENT...: with a --timeout long enough for so many ranks to say who they are.
launch_until_timeout() {
    local seconds
    for seconds in 1 5 25; do
        launch --timeout $seconds "${@:2}"
        if has_lines "$1" '^rank [0-9]+ pid'; then return; fi
    done
    fail "the ranks never started"
}

await() {
    local deadline=$((SECONDS + time_limit))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
        sleep 0.05
    done
}

# has_lines COUNT REGEX [FILE]
has_lines() {
    (($(grep -Ec -- "$2" "${3:-out}") >= $1))
}

await_ranks() {
    await has_lines "$1" '^rank [0-9]+ pid'
}

# --- Processes. Pids are the cluster's own, and mean something else outside it.

pid_of_rank() {
    awk -v rank="$1" '$1 == "rank" && $2 == rank { print $4; found = 1; exit } END { exit !found }' out
}

# shepherd_on NODE: the pid of the shepherd of its only run. A daemon that was killed before it wrote the run's record
# learns of the run again only when the shepherd comes back.
shepherd_on() {
    await print_shepherd "$1"
}

print_shepherd() {
    user=root on "$1" hydractl status --json | jq -e '.runs[0].shepherd_pid // empty'
}

# send SIGNAL PID...
send() {
    user=root on head kill -s "$@"
}

# process_field PID FIELD: from /proc/PID/status.
process_field() {
    awk -v field="$2:" '$1 == field { print $2 }' "$HYDRAD_CLUSTER/proc/$1/status"
}

is_gone() {
    [[ ! -e $HYDRAD_CLUSTER/proc/$1 ]]
}

# Prints the processes and cgroups that commands and runs have left.
leftovers() {
    cluster_leftovers
}

cluster_leftovers() {
    local process
    for process in "$HYDRAD_CLUSTER"/proc/[0-9]*; do
        if grep -qsE '^0::.*/node[0-9]+/(login|runs|job)' "$process/cgroup"; then
            echo "process ${process##*/} $(cat "$process/comm" 2>/dev/null)"
        fi
    done
    find "$HYDRAD_CLUSTER"/node*/cgroup/{login,runs}/ -mindepth 1 -type d 2>/dev/null
}

nothing_is_left() {
    [[ -z $(leftovers) ]]
}

# --- Assertions

fail() {
    echo "$*" >&2
    return 1
}

expect_status() {
    ((status == $1)) || fail "the status is $status, not $1"
}

# Prints stderr, but for the notices that any launch may get on a slow enough machine.
said() {
    grep -Eav '^(hydrun|hydrad-rsh): waiting for .*; it is given up after ' err || true
}

# Status 0, and nothing said.
expect_success() {
    expect_status 0 && { [[ ! -s err || $(said | wc -c) = 0 ]] || fail "stderr is not empty"; }
}

# expect_out LINE...: stdout is these lines, in any order.
expect_out() {
    diff <(printf '%s\n' "$@" | sort) <(sort out)
}

# expect_err REGEX...: each matches a line of stderr, whatever the case.
expect_err() {
    local pattern
    for pattern; do
        grep -Eiq -- "$pattern" err || fail "stderr lacks /$pattern/" || return
    done
}

# expect_message REGEX...: hydrun says one thing, and each pattern matches its first line.
expect_message() {
    local pattern headline
    headline=$(said | grep '^hydrun: ') || fail "hydrun said nothing" || return
    [[ $headline != *$'\n'* ]] || fail "hydrun gave more than one message" || return
    for pattern; do
        grep -Eiq -- "$pattern" <<<"$headline" || fail "the message lacks /$pattern/" || return
    done
}

# expect_json FILE FILTER: the jq filter is true.
expect_json() {
    [[ $(jq "$2" "$1") = true ]] || fail "not true of $1: $2"
}

# expect_cause FIELD=VALUE...: of the report, whose exit_status must also be hydrun's. FIELD may be sender.pid.
expect_cause() {
    local pair filter=".exit_status == $status"
    for pair; do filter+=" and (.cause.${pair%%=*} | tostring) == \"${pair#*=}\""; done
    expect_json report.json "$filter"
}

# Shepherds and cgroups may take a moment longer than hydrun does.
expect_nothing_left() {
    await nothing_is_left || fail "$(leftovers)"
}
