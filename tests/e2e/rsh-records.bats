#!/usr/bin/env bats
# The records that hydrad-rsh leaves. On the node that it is called on, it starts a shepherd late or not at all.

source "$BATS_TEST_DIRNAME/rsh.bash"

setup() {
    start_cluster 2
}

why_is() {
    [[ $(on node1 hydractl why --json | jq -r '.cause | "\(.kind) \(.host)"') = "$1" ]]
}

has_a_run() {
    [[ $(on node1 hydractl status --json | jq '.runs | length') = 1 ]]
}

@test "a command that is killed at once is on record there" {
    capture on node1 hydrad-rsh node2 'kill -SEGV $$'
    expect_status 139
    await why_is 'signal node2'
}

@test "a command that lasts shows there, and can be ended from there" {
    on node1 hydrad-rsh -n node2 'echo up; exec sleep 600' >out 2>err 3>&- &
    background_job=$!
    await test -s out
    await has_a_run
    on node1 hydractl kill
    finish
    expect_status 143
    expect_nothing_left
}

# outlive_mpirun LIBRARY SCRIPT: Open MPI does not wait for hydrad-rsh. What a rank leaves behind stretches that moment.
outlive_mpirun() {
    use_launcher "$1"
    environment+=(OMPI_MCA_plm_rsh_args=--grace=600 PRTE_MCA_plm_ssh_args=--grace=600)
    rm -f left
    mkfifo -m 666 left
    capture stock 2 sh -c '[ $OMPI_COMM_WORLD_RANK = 1 ] || exit 0
        setsid sh -c "trap : TERM; echo >left; while :; do sleep 600; done" </dev/null >/dev/null 2>&1 &
        read -r _ <left; '"$2"
}

end_what_was_left() {
    leftovers | awk '$3 == "sh" || $3 == "sleep" { print $2 }' | while read -r pid; do send KILL "$pid" || true; done
    nothing_is_left
}

# end_job [NODE...]: as a scheduler does, kills hydrad-rsh and the shepherds of these nodes.
end_job() {
    local node rsh shepherds=()
    rsh=$(process_field "$(shepherd_on node1)" PPid)
    for node; do shepherds+=("$(shepherd_on "$node")"); done
    # Its answer comes after all that was on its way between the nodes.
    for node in node1 node2; do on $node hydractl show >/dev/null; done
    send STOP "$rsh"
    send KILL "${shepherds[@]}" "$rsh"
    await end_what_was_left
}

# history_is CAUSE...: on both nodes.
history_is() {
    local node
    for node in node1 node2; do
        [[ $(on $node hydractl runs --json | jq -r .state | xargs) = "$*" ]] || return
    done
}

@test "a clean Open MPI run is a success, though its job's end kills hydrad-rsh" {
    outlive_mpirun ompi5 true
    expect_status 0
    end_job
    await history_is success
    outlive_mpirun ompi4 true
    expect_status 0
    end_job node1 node2
    await history_is success success
    ! grep 'no verdict' "$HYDRAD_CLUSTER"/node?/hydrad.log || fail "hydrad complained"
}

@test "a clean Open MPI run is a success, though its job's end signals hydrad-rsh or kills the shepherd" {
    outlive_mpirun ompi5 true
    send TERM "$(process_field "$(shepherd_on node1)" PPid)"
    await end_what_was_left
    await history_is success

    environment=(HYDRAD_JOB=test:7)
    user=root on node2 hydractl job --sched test --id 7 --state running --uid 61001
    outlive_mpirun ompi5 true
    shepherd_on node1 >/dev/null
    user=root on node2 hydractl job --sched test --id 7 --state ended
    expect_nothing_left
    await history_is success success
    [[ ! $(told) ]] || fail "hydrad-rsh spoke after a clean run"
}

@test "a crash that was told stays on record, though its job's end kills hydrad-rsh" {
    outlive_mpirun ompi5 'kill -SEGV $$'
    expect_told '.* on node2 was killed by SIGSEGV'
    end_job node1 node2
    await why_is 'signal node2'
    await history_is signal
}

@test "it is no success if hydrad-rsh is killed while Open MPI's ranks run" {
    use_launcher ompi4
    start_stock 2 "${sleeper[@]}"
    end_job
    finish
    capture on node2 hydractl why --json
    expect_json out '.cause.kind == "launcher-lost"'
    capture on node1 hydractl why --json
    expect_json out '.cause.kind != "success"'
}

@test "nor is it if the job's end stops them" {
    use_launcher ompi4
    environment+=(HYDRAD_JOB=test:7)
    user=root on node2 hydractl job --sched test --id 7 --state running --uid 61001
    start_stock 2 "${sleeper[@]}"
    user=root on node2 hydractl job --sched test --id 7 --state ending
    send TERM "$(shepherd_on node2)"
    finish
    await history_is interrupted
}
