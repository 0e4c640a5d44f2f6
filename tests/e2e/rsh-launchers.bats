#!/usr/bin/env bats
# Each MPI library's own launcher, with hydrad-rsh in place of ssh.

source "$BATS_TEST_DIRNAME/rsh.bash"

setup() {
    local options=()
    # Over UCX's TCP, MPICH 4.0 can deadlock in MPI_Finalize under any launcher.
    [[ $BATS_TEST_DESCRIPTION != "MPICH 4:"* ]] || options=(--shared-memory)
    start_cluster 2 "${options[@]}"
}

clean_run() {
    use_launcher "$1"
    capture stock 2 "$mpi/allreduce"
    expect_status 0
    expect_out "size 2 sum 1 nodes 2"
    [[ ! $(told) ]] || fail "hydrad-rsh spoke in a clean run"
    expect_nothing_left
}

# tests/guest/rsh.bats does this to every launcher, with BPF and without sanitizers.
killed_proxy() {
    use_launcher "$1"
    start_stock 2 "${sleeper[@]}"
    proxy=$(proxy_on node2)
    send KILL "$proxy"
    finish
    expect_told "the launcher's [a-z_]+ \(pid $proxy\) on node2 was killed by SIGKILL"
    expect_err '^  the sender is not known: only a hydrad that uses BPF'
    expect_orderly_end
    capture on node1 hydractl why --json
    expect_json out '.cause | .kind == "signal" and .host == "node2" and .signal == "SIGKILL" and .rank == null'
}

crashed_rank() {
    use_launcher "$1"
    start_stock 2 "${sleeper[@]}"
    pid=$(pid_on node2)
    send SEGV "$pid"
    await told
    expect_told "rank 1 \(pid $pid\) on node2 was killed by SIGSEGV"
    # Some launchers leave the others running when a rank that never called MPI_Init dies.
    send KILL "$(pid_on node1)" 2>/dev/null || true
    finish
    expect_nothing_left
    (($(told | wc -l) == 1)) || fail "hydrad-rsh said more than one thing"
    capture on node2 hydractl why --json
    expect_json out '.cause | .signal == "SIGSEGV" and .rank == 1'
}

@test "MPICH 4: an MPI program runs" {
    clean_run mpich4
}

@test "MPICH 5: an MPI program runs" {
    clean_run mpich5
}

@test "MVAPICH: an MPI program runs" {
    clean_run mvapich
}

@test "Intel MPI: an MPI program runs" {
    clean_run impi
}

@test "Open MPI 4: an MPI program runs" {
    clean_run ompi4
}

@test "Open MPI 5: an MPI program runs" {
    clean_run ompi5
}

@test "MPICH: a killed proxy is named and recorded without BPF" {
    killed_proxy mpich5
}

@test "Open MPI: a killed proxy is named and recorded without BPF" {
    killed_proxy ompi5
}

@test "MPICH: a rank that crashes is named" {
    crashed_rank mpich5
}

@test "MPICH: so is a node's last rank, also if it crashes at once" {
    use_launcher mpich5
    per_node=(-ppn 4)
    stock 2 "${sleeper[@]}" : -n 6 "${sleeper[@]}" >out 2>err 3>&- &
    background_job=$!
    await_ranks 8
    send SEGV "$(pid_of_rank 7)"
    await told
    expect_told "rank 7 \(pid $(pid_of_rank 7)\) on node2 was killed by SIGSEGV"
    finish
    expect_nothing_left

    capture stock 2 true : -n 5 true : -n 1 sh -c 'kill -SEGV $$'
    expect_told '.* on node2 was killed by SIGSEGV'
}

@test "Intel MPI: a rank that crashes is named" {
    crashed_rank impi
}

@test "Open MPI: a rank that crashes is named" {
    crashed_rank ompi5
}

@test "ranks that the launcher itself kills are not blamed" {
    use_launcher mpich5
    capture stock 2 "$mpi/fault" 1 mpi-abort
    expect_status 7
    expect_nothing_left
    [[ ! $(told) ]] || fail "hydrad-rsh blamed somebody"
}

@test "a proxy that puts itself in the background is no leftover" {
    use_launcher ompi4
    environment+=(OMPI_MCA_orte_leave_session_attached=0 OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_plm_rsh_args=--grace=0)
    start_stock 2 "${sleeper[@]}"
    [[ $(process_field "$(proxy_on node2)" PPid) = "$(shepherd_on node2)" ]] || fail "the proxy has not detached"
    proxy=$(proxy_on node2)
    send KILL "$proxy"
    finish
    expect_told "the launcher's orted \(pid $proxy\) on node2 was killed by SIGKILL"
    expect_nothing_left
}

@test "a proxy that catches SIGTERM has its sender named" {
    use_launcher impi
    start_stock 2 "${sleeper[@]}"
    send TERM "$(proxy_on node2)"
    await told
    expect_told "the launcher's hydra_pmi_proxy .* on node2 was sent SIGTERM by pid [0-9]+ \(.*uid 0\)"
}

@test "a proxy can be suspended, and a debugger can have its ranks" {
    use_launcher mpich5
    start_stock 2 "$mpi/fault" 1 wait
    await has_lines 1 waiting
    [[ $(process_field "$(pid_on node2)" TracerPid) = 0 ]] || fail "the rank is traced"
    proxy=$(process_field "$(pid_on node2)" PPid)
    send STOP "$proxy"
    await grep -qi '^State:.t' "$HYDRAD_CLUSTER/proc/$proxy/status"
    send CONT "$proxy"
    send USR1 "$(pid_on node2)"
    finish
    expect_success
}

@test "what is learnt after MPICH has gone is added to its log, and overwrites nothing" {
    use_launcher mpich5
    wrapper=(sh -c 'echo the first line >&2; exec "$@"' sh)
    start_stock 2 "${sleeper[@]}"
    send KILL "$(shepherd_on node2)"
    finish
    await told
    expect_told ".*shepherd.* on node2 was killed by SIGKILL"
    expect_err '^the first line$' '^\[mpiexec@node1\] .*assert \(!closed\) failed$'
    expect_nothing_left
}

@test "Open MPI 5 cannot kill the explanation along with its remote shell" {
    use_launcher ompi5
    start_stock 2 "${sleeper[@]}"
    send KILL "$(shepherd_on node2)"
    finish
    await told
    expect_told ".*shepherd.* on node2 was killed by SIGKILL"
}

@test "a node that is lost is named" {
    use_launcher mpich5
    environment+=(HYDRA_LAUNCHER_EXTRA_ARGS=--node-timeout=2)
    start_stock 2 "${sleeper[@]}"
    cluster cut node2
    await has_lines 1 'hydrad-rsh: node2 could not be reached' err
}

@test "the scheduler's reason is told when it ends the job" {
    use_launcher mpich5
    environment+=(HYDRAD_JOB=test:7)
    job=(hydractl job --sched test --id 7)
    user=root on node2 "${job[@]}" --state running --uid 61001
    start_stock 2 "${sleeper[@]}"
    user=root on node2 "${job[@]}" --state ending --reason walltime
    send KILL "$(proxy_on node2)"
    finish
    expect_told "job 7 reached its time limit"
    expect_nothing_left
}

@test "the variables win over each scheduler's own remote start" {
    printf 'node%s\n' 1 2 >nodes
    for library in mpich5 impi ompi4 ompi5; do
        for job in "SLURM_JOBID=7 SLURM_NODELIST=node[1-2] SLURM_NNODES=2 SLURM_TASKS_PER_NODE=1(x2) SLURM_CPUS_PER_TASK=1" \
            "PBS_ENVIRONMENT=PBS_BATCH PBS_JOBID=7 PBS_NODEFILE=$PWD/nodes" \
            "LSB_JOBID=7 LSF_BINDIR=/bin LSF_ENVDIR=/etc LSB_MCPU_HOSTS=node1_1_node2_1"; do
            read -ra environment <<<"$job"
            environment=("${environment[@]/_1_node2_1/ 1 node2 1}")
            use_launcher $library
            capture stock 2 sh -c 'echo $(uname -n) $(grep -c /hydrad-[0-9].*/rank-0 /proc/self/cgroup)'
            expect_status 0
            grep -qx 'node2 1' out || fail "$library did not go through hydrad with $job"
        done
    done
}
