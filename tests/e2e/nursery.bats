#!/usr/bin/env bats
# The process from which hydrad has its shepherds forked.

source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    start_cluster 2
}

nursery() {
    user=root on head pgrep -x -P "$(<"$HYDRAD_CLUSTER/node2/hydrad.pid")" hydrad-nursery
}

@test "a killed nursery harms no run, and is replaced" {
    start_sleepers 2 -hosts node2
    first=$(nursery)
    [[ $(process_field "$(shepherd_on node2)" PPid) = "$(<"$HYDRAD_CLUSTER/node2/hydrad.pid")" ]]
    send KILL "$first"
    [[ $(on node1 hydrun -hosts node2 -n 1 uname -n) = node2 ]]
    await is_gone "$first"

    send TERM "$hydrun_pid"
    finish
    expect_cause kind=interrupted
    expect_nothing_left
}

@test "the nursery keeps no descriptor of a launch, and ends with its daemon" {
    launch -hosts node2 -n 1 true
    expect_success
    pid=$(nursery)
    has_only_its_own() { [[ $(cd "$HYDRAD_CLUSTER/proc/$pid/fd" && echo *) = '0 1 2 3' ]]; }
    await has_only_its_own
    cluster kill node2 hydrad
    await is_gone "$pid"
}

# expect_birth_despite COMMAND...: the launch succeeds though that is done while it is under way.
expect_birth_despite() {
    launch_in_background -hosts node2 -n 1 uname -n
    "$@"
    finish
    expect_success
    expect_out node2
    expect_nothing_left
}

has_request() {
    user=root on node2 ss -Hxp | grep -E "^u_seq +ESTAB +[1-9].*pid=$1,"
}

kill_with_request_in_hand() {
    await has_request "$1"
    send KILL "$1"
}

is_traced() {
    [[ $(process_field "$1" TracerPid) != 0 ]]
}

@test "a nursery that dies in the middle of a birth, before or after its fork, costs no launch" {
    launch -hosts node2 -n 1 true
    first=$(nursery)
    send STOP "$first"
    expect_birth_despite kill_with_request_in_hand "$first"

    second=$(nursery)
    user=root on node2 strace -qqo trace -e sendto -e inject=sendto:error=EPIPE:signal=KILL -p "$second" 3>&- &
    tracer=$!
    await is_traced "$second"
    expect_birth_despite wait $tracer
    has_lines 1 'killed by SIGKILL' trace
    # It was the first newborn that served, so no other nursery has been needed.
    [[ $(nursery) = "$second" ]]
}

@test "a shepherd whose link is cut before its launch arrives leaves at the node timeout, and the link is blamed" {
    launch -hosts node2 -n 1 true
    expect_nothing_left
    send STOP "$(nursery)"
    launch_in_background --node-timeout 10 -hosts node2 -n 1 true
    await compgen -G "$HYDRAD_CLUSTER/node2/cgroup/runs/hydrad-*"
    cluster cut node2
    send CONT "$(nursery)"
    finish
    expect_cause kind=node-unreachable host=node2
    expect_nothing_left
}
