# The helpers of tests/e2e, turned on a guest (see tests/rig/guest). Booting is slow, so a file's tests share one.
# Those helpers launch from `node1` and send signals from `head`: here these are $first_host and the guest,
# unless the guest has joined a cluster.
# shellcheck disable=SC2034 # the tests use these variables

source "${BASH_SOURCE[0]%/*}/../e2e/helpers.bash"

readonly MIB=$((1024 * 1024))
user=alice
first_host=guest
cgroup='' # where the guest's commands start, if not among the runner's
time_limit=${HYDRAD_TEST_TIME_LIMIT:-180}
environment=(UCX_MEM_EVENTS=no)
fault=$programs/mpich4/fault
export HYDRAD_GUEST_CPUS=${HYDRAD_GUEST_CPUS:-1} # a file that needs two sets it before it boots

guest() {
    "$source_dir/tests/rig/guest" "$@"
}

# boot_guest --cgroup-v1|--cgroup-v2: for setup_file.
boot_guest() {
    [[ -e /etc/debian_version && $(uname -m) = x86_64 ]] || skip "the guest is made on Debian for x86-64"
    HYDRAD_GUEST=$(mktemp -u "$HYDRAD_TEST_WORK/guest-XXXXXX")
    export HYDRAD_GUEST
    guest up "$1"
}

# The same, with hydrad running.
start_guest() {
    boot_guest "$1"
    start_hydrad_in_guest
}

start_hydrad_in_guest() {
    as_root systemctl --quiet enable --now hydrad
    await_witness
}

teardown_file() {
    [[ ! ${HYDRAD_GUEST:-} ]] || guest down
    [[ ! ${HYDRAD_CLUSTER:-} ]] || { cd / && cluster down; }
}

setup() {
    mkdir -m 777 "$HYDRAD_GUEST/share/test-$BATS_TEST_NUMBER"
    cd "$HYDRAD_GUEST/share/test-$BATS_TEST_NUMBER" || return
}

# bats shows this output only if the test fails.
teardown() {
    [[ ! ${BATS_TEST_COMPLETED:-} ]] || return 0
    tail -v -c 3000 out err report.json 2>/dev/null | cat -v
    tail -n 3 "$HYDRAD_GUEST/console.log" | cat -v
    as_root journalctl --unit hydrad --lines 5 --no-pager
}

# on HOST COMMAND...
on() {
    local command=("${environment[@]}" timeout --foreground --verbose -s KILL "$time_limit" "${@:2}")
    if [[ ${HYDRAD_CLUSTER:-} && $1 != guest ]]; then
        cluster exec --user "$user" "$1" "${command[@]}"
    elif [[ $1 = outside || $1:$first_host = node1:outside ]]; then
        guest outside "${command[@]}"
    else
        guest exec --user "$user" --cgroup "$cgroup" "${command[@]}"
    fi
}

as_root() {
    user=root cgroup='' on guest "$@"
}

# daemon_says FILTER: the jq filter is true of its status.
daemon_says() {
    [[ $(as_root hydractl status --json | jq "$1") = true ]]
}

await_witness() {
    await daemon_says '.bpf != "still loading"'
    daemon_says '.bpf == "ok"'
}

# limit_memory MIB: sets $limited to a new cgroup with that limit, and starts commands in a child of it, as Slurm does.
limit_memory() {
    local top=/sys/fs/cgroup file=memory.max
    if as_root test -d $top/memory; then top+=/memory file=memory.limit_in_bytes; fi
    limited=/limited-$BATS_TEST_NUMBER
    cgroup=$top$limited/task
    as_root sh -ec 'mkdir -p "$1/task"; echo "$3" >"$1/$2"' sh "$top$limited" $file $(($1 * MIB))
}

# kill_as_root SIGNAL PID: sets $sender to the pid of the shell that sent it.
kill_as_root() {
    sender=$(as_root sh -c 'echo $$; kill -s "$@"' sh "$@")
}

# recall [RUN]: puts the guest's record of the run in place of the report, and takes $status from it.
recall() {
    await has_record "$@"
    status=$(jq .exit_status report.json)
}

has_record() {
    on guest hydractl why --json "$@" >report.json 2>why.err || true
    [[ -s report.json ]]
}

# Prints the processes and cgroups that runs have left.
leftovers() {
    as_root sh -c 'ps -o pid=,comm= -u alice -C sleep,fault; find /sys/fs/cgroup -name "rank-*"'
}

# For `sh -c`: takes memory until it is killed. It does so within mmap (9), by MAP_POPULATE: a program that ran
# meanwhile would have its code evicted and read again for a long time before the kernel gave up.
hog="perl -e 'syscall(9, 0, 256 << 20, 3, 0x8022, -1, 0) for 1 .. 4'"
