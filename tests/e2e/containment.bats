#!/usr/bin/env bats
# Nothing outlives its run.

source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    start_cluster 3
}

# Each rank ignores SIGTERM, and has a child that has left its session and its descriptors.
start_stubborn_ranks() {
    launch_in_background --grace 0.3 -n 3 "$@" \
        sh -c "trap '' TERM HUP; setsid -f sleep 600 <&- >&- 2>&-; $introduce; exec sleep 600"
    await_ranks 3
}

@test "after a rank's failure" {
    start_stubborn_ranks -hosts "$(hosts 3)"
    send KILL "$(pid_of_rank 1)"
    finish
    expect_cause kind=signal rank=1
    [[ $(leftovers) != *sleep* ]] || fail "hydrun returned before the ranks had gone"
    expect_nothing_left
}

@test "after success" {
    launch --grace 0.3 -hosts "$(hosts 3)" -n 3 setsid -f sleep 600
    expect_status 0
    expect_nothing_left
}

@test "after hydrun is killed" {
    start_stubborn_ranks -hosts "$(hosts 3)"
    send KILL "$hydrun_pid"
    expect_nothing_left
}

@test "after the first node's shepherd is killed" {
    start_stubborn_ranks -hosts "$(hosts 3)"
    send KILL "$(shepherd_on node1)"
    finish
    expect_status 125
    expect_cause kind=shepherd-lost host=node1
    expect_nothing_left
}

@test "after a shepherd in the middle of the tree is killed" {
    start_stubborn_ranks --fanout 1 -hosts "$(hosts 3)"
    send KILL "$(shepherd_on node2)"
    finish
    expect_status 125
    expect_cause kind=shepherd-lost host=node2
    expect_nothing_left
}

@test "after hydrun and every shepherd are killed at once" {
    start_stubborn_ranks -hosts "$(hosts 3)"
    victims=("$hydrun_pid" "$(shepherd_on node1)" "$(shepherd_on node2)" "$(shepherd_on node3)")
    send STOP "${victims[@]}"
    send KILL "${victims[@]}"
    expect_nothing_left
}

@test "with no daemon, after hydrun is killed" {
    cluster stop node1 hydrad
    start_stubborn_ranks
    send KILL "$hydrun_pid"
    expect_nothing_left
}

@test "with no daemon, after the shepherd is killed" {
    cluster stop node1 hydrad
    start_stubborn_ranks
    send KILL "$(process_field "$(pid_of_rank 0)" PPid)"
    finish
    expect_status 125
    expect_nothing_left
}

notes() {
    user=root on node2 ls /run/hydrad/socket.cgroups
}

has_no_notes() {
    [[ -z $(notes) ]]
}

# Removing its record stands in for a daemon that was killed before it wrote one.
@test "after a daemon is killed and a run that it had not recorded ends" {
    start_sleepers 1 -hosts node2
    cgroup=$HYDRAD_CLUSTER/node2/cgroup/runs/$(notes)
    cluster kill node2 hydrad
    rm -f "$HYDRAD_CLUSTER"/node2/state/runs/*
    send TERM "$hydrun_pid"
    finish
    await grep -q 'populated 0' "$cgroup/cgroup.events"
    cluster start node2 hydrad
    expect_nothing_left
    await has_no_notes
}

@test "a note of a cgroup is not believed where others could have written it" {
    cluster stop node2 hydrad
    bystander=$(readlink "$HYDRAD_CLUSTER/node2/cgroup")/bystander
    mkdir "$bystander"
    user=root on node2 chmod 777 /run/hydrad/socket.cgroups
    on node2 ln -s "$bystander" /run/hydrad/socket.cgroups
    cluster start node2 hydrad
    start_sleepers 1 -hosts node2
    [[ $(notes) = bystander && -d $bystander ]]
}
