#!/usr/bin/env bats
# Launches while munged or the name service stalls. tests/e2e/delays measures how soon they are served.

source "$BATS_TEST_DIRNAME/impostor.bash"

readonly LIBMUNGE_ATTEMPTS=5

setup() {
    start_cluster 2
    install_impostor
    log=$HYDRAD_CLUSTER/node2/hydrad.log
}

# expect_groups NUMBERS
expect_groups() {
    launch -hosts node2 -n 1 id -G
    expect_success
    expect_out "$1"
}

expect_to_wait_for_name_service() {
    await gives_up 'its name service did not look up the user'
    expect_cause kind=launch host=node2
}

# gives_up REGEX: on a slow machine, a launch may not have come as far as the stall within its time.
gives_up() {
    launch --node-timeout 3 -hosts node2 -n 1 touch started
    has_lines 1 "$1" err && [[ ! -e started ]]
}

# The connections that a stopped munged has yet to accept.
munged_queue() {
    user=root on "$1" ss -xlH src /run/munge/munge.socket.2 | awk '{ print $3 }'
}

# munged_has_queued NODE COUNT
munged_has_queued() {
    (($(munged_queue "$1") >= $2))
}

# edit FILE SED_SCRIPT: in place, since the nodes have it mounted.
edit() {
    local text
    text=$(sed "$2" "$HYDRAD_CLUSTER/etc/$1")
    echo "$text" >"$HYDRAD_CLUSTER/etc/$1"
}

@test "munged stalls on one credential: others are served, and that launch outlasts libmunge's patience" {
    user=root start_impostor node2 withhold 1
    on node1 hydrun --node-timeout 600 -hosts node2 -n 1 uname -n &>waiter.out 3>&- &
    waiter=$!
    await test -s withheld
    expect_served
    [[ $(grep -cx node2 waiter.out) = 0 ]]
    touch go
    wait $waiter
    has_lines 1 ^node2 waiter.out
    release
}

@test "munged answers nobody: its node is served, and a launch names it, and goes on when it does" {
    send STOP "$(daemon_pid node2 munged)"
    on node1 sh -c 'until grep -qs "^hydrun: waiting for munged on node2;" waiter.out; do
        kill $! 2>/dev/null; rm -f waiter.out
        hydrun --node-timeout 600 -hosts node2 -n 1 uname -n >waiter.out 2>&1 &
        until [ -s waiter.out ]; do sleep 0.05; done; done; touch told; wait $!' 3>&- &
    waiter=$!
    expect_served_locally
    expect_json status.json '.munge | test("does not answer")'
    await gives_up 'node2.*its munged did not answer'
    expect_cause kind=refused reason=no-munge host=node2
    await test -e told
    send CONT "$(daemon_pid node2 munged)"
    wait $waiter
    has_lines 1 ^node2 waiter.out
}

@test "the caller's munged stalls, and is restarted: the launch names it, outlasts libmunge's patience, and goes on" {
    send STOP "$(daemon_pid node1 munged)"
    await gives_up 'munged on node1 gave no credential'
    queued=$(munged_queue node1)
    launch_in_background --node-timeout 600 -hosts node2 -n 1 uname -n
    await munged_has_queued node1 $((queued + LIBMUNGE_ATTEMPTS + 1))
    expect_err 'waiting for munged on node1'
    cluster kill node1 munged
    cluster start node1 munged
    finish
    expect_success
    expect_out node2
}

@test "munged stalls and is restarted: a launch that waits for it outlasts the gap" {
    send STOP "$(daemon_pid node2 munged)"
    launch_in_background --node-timeout 600 -hosts node2 -n 1 uname -n
    await munged_has_queued node2 $((LIBMUNGE_ATTEMPTS + 2))
    user=root on node2 rm /run/munge/munge.socket.2
    cluster kill node2 munged
    is_pausing() { grep -qs nanosleep "$HYDRAD_CLUSTER/proc/$(daemon_pid node2)"/task/*/wchan; }
    await is_pausing
    cluster start node2 munged
    finish
    expect_success
    expect_out node2
}

@test "a source of users is unavailable: that is said, and the user's last answer is kept for a stall" {
    expect_groups '61001 61000'
    edit nsswitch.conf 's/^passwd:.*/passwd: hesiod/'
    is_unavailable() { ! on_by_number 61001 node1 hydrun -hosts node2 -n 1 true 2>err && has_lines 1 'is unavailable' err; }
    await is_unavailable
    edit nsswitch.conf 's/^passwd:.*/passwd: files/'
    stall_name_service node2
    expect_groups '61001 61000'
}

@test "a launch that waits for the name service is held to a new allow_groups" {
    stall_name_service node2
    launch_in_background -hosts node2 -n 1 touch started
    await is_stalled node2 1
    restore_name_service node2
    sed -i 's/^allow_groups.*/allow_groups = root/' "$HYDRAD_CLUSTER/node2/hydrad.conf"
    on_by_number 0 node2 hydractl reload
    finish
    expect_cause kind=refused reason=not-allowed
    [[ ! -e started ]]
}

@test "the name service stalls: a user's last answer serves, few threads wait, and status shows uids" {
    on node2 hydrun -n 1 sh -c "$introduce; exec sleep 600" >sleeper.out 3>&- &
    await has_lines 1 ^rank sleeper.out
    expect_groups '61001 61000'
    expect_served
    stall_name_service node2
    on node1 sh -c 'seq 12 | xargs -P 12 -I{} hydrun -hosts node2 -n 1 id -G' >out
    has_lines 12 '^61001 61000$'
    await is_stalled node2 8
    (($(count_stalled node2) == 8))
    expect_served
    expect_json status.json '.runs | any(.user == "61001")'
    await has_lines 1 'name service is slow to look up uid 61002' "$log"
}

@test "the name service stalls: a job's first launch is served, and its answer admits nobody without the job" {
    user=outsider
    user=root on node2 hydractl job --sched slurm --id 7 --uid 61003 --state running
    # Nothing shows when the lookup has ended. If the stall came first, a new daemon makes it again.
    is_foreseen() {
        stall_name_service node2
        on node1 env HYDRAD_JOB=slurm:7 hydrun --node-timeout 3 -hosts node2 -n 1 id -G >out && return
        restore_name_service node2
        cluster kill node2 hydrad
        cluster start node2 hydrad
        false
    }
    await is_foreseen
    expect_out 61003
    await is_stalled node2 1
    stalled=$(count_stalled node2)
    on_by_number 0 node2 hydractl job --sched slurm --id 8 --uid 61002 --state running
    await is_stalled node2 $((stalled + 1))
    expect_to_wait_for_name_service
    await is_quiet node2
}

@test "the name service stalls: what it last said of a user's groups or removal stands, as does allow_groups" {
    for user in member colleague; do launch -hosts node2 -n 1 true; done
    edit group 's/^outsider:x:61003:/&member/'
    edit passwd 's/^colleague:x:61002/colleague:x:61004/'
    # Until then a slow machine may make do with the answers before.
    is_removed() { ! on_by_number 61002 node1 hydrun -hosts node2 -n 1 true 2>err && has_lines 1 'no user with uid' err; }
    await is_removed
    user=member
    await expect_groups '61001 61000 61003'

    stall_name_service node2
    expect_groups '61001 61000 61003'
    capture on_by_number 61002 node1 hydrun --node-timeout 3 -hosts node2 -n 1 touch started
    [[ $status != 0 && ! -e started ]]
    sed -i 's/^allow_groups.*/allow_groups = root/' "$HYDRAD_CLUSTER/node2/hydrad.conf"
    on_by_number 0 node2 hydractl reload
    expect_to_wait_for_name_service
}
