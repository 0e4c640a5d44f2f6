#!/usr/bin/env bats
# hydrad-rsh as a remote shell, hydractl env and the modulefiles.

source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    start_cluster 2
}

rsh() {
    capture on node1 hydrad-rsh "$@"
}

expect_one_line() {
    expect_status "$1"
    (($(wc -l <err) == 1)) || fail "stderr is not one line"
    expect_err "^hydrad-rsh: .*$2"
}

@test "the streams and the status are the command's, here and on another node" {
    head -c 3000000 /dev/urandom >data
    for host in node1 node2; do
        rsh $host 'cat;' printf %s '"$(uname -n)"' '>&2;' exit 255 <data
        expect_status 255
        cmp data out
        cmp err <(printf %s $host)
    done
    expect_nothing_left
}

@test "it takes ssh's options, starts at home and serves no PMI" {
    rsh -2 -q -x -T -oBatchMode=yes -p 22 -lmember member@node2 -n 'cat; pwd; env | grep PMI; ls -d /' <<<unread
    expect_success
    expect_out "$HYDRAD_CLUSTER/home" /
    environment=(HOME=/missing)
    rsh node2 pwd
    expect_success
    expect_out /
}

@test "what it cannot do is refused in one line" {
    rsh && expect_one_line 2 'name a host'
    rsh node2 && expect_one_line 2 'give a command'
    rsh -L 1:a:2 node2 true && expect_one_line 2 'no option -L'
    rsh -l && expect_one_line 2 '-l needs a value'
    rsh --grace soon node2 true && expect_one_line 2 "--grace needs a time"
    rsh colleague@node2 true && expect_one_line 2 "cannot run as 'colleague'"
    rsh 'node[1-2]' true && expect_one_line 2 'not one host'
    user=outsider rsh node2 true && expect_one_line 125 'node2: user outsider is not allowed'
}

@test "a command that is killed is explained, and recorded" {
    rsh node2 'kill -SEGV $$'
    expect_status 139
    expect_err '^hydrad-rsh: the command \(pid [0-9]+\) on node2 was killed by SIGSEGV'
    capture on node1 hydractl why --json
    expect_json out '.cause | .signal == "SIGSEGV" and .host == "node2" and .rank == null'
}

@test "descriptors that the caller leaks reach nobody" {
    capture on node1 sh -c 'exec hydrad-rsh node1 "ls /proc/\$\$/fd" 7</dev/null'
    expect_success
    expect_out 0 1 2
}

@test "a command is in its job and in hydractl status, and ends when hydrad-rsh is killed" {
    mkdir "$HYDRAD_CLUSTER/node2/cgroup/job"
    user=root on node2 hydractl job --sched test --id 7 --state running --uid 61003 \
        --cgroup "$(readlink "$HYDRAD_CLUSTER/node2/cgroup")/job"
    user=outsider environment=(HYDRAD_JOB=test:7)
    on node1 "$programs/foreground" rsh.pid hydrad-rsh node2 'grep ^0:: /proc/self/cgroup; exec sleep 600' >out 2>err 3>&- &
    await has_lines 1 /node2/job/hydrad-
    on node2 hydractl status --json >listing
    expect_json listing '.runs[0].program == "grep"'
    send KILL "$(<rsh.pid)"
    expect_nothing_left
}

@test "rsync and pdsh work through it, inside a job" {
    command -v rsync pdsh >/dev/null || skip "rsync or pdsh is not installed"
    for node in node1 node2; do user=root on $node hydractl job --sched test --id 7 --state running --uid 61003; done
    user=outsider environment=(HYDRAD_JOB=test:7)
    mkdir source
    head -c 3000000 /dev/urandom >source/data
    capture on node1 rsync -r -e hydrad-rsh source/ node2:/run/tmp/copy
    expect_success
    capture on node1 rsync -r -e hydrad-rsh node2:/run/tmp/copy/ back
    expect_success
    cmp source/data back/data

    capture on node1 pdsh -S -R exec -w 'node[1-2]' hydrad-rsh %h 'uname -n; exit 3'
    expect_status 3
    expect_out "node1: node1" "node2: node2"
}

@test "the hydrad-rsh module sets what hydractl env prints, and hydrad-mpiexec leads to hydrun" {
    [[ -e /etc/profile.d/modules.sh ]] || skip "Environment Modules is not installed"
    modules='. /etc/profile.d/modules.sh; module use "$0/share/modulefiles"'
    capture on node1 bash -c "$modules"'; module load hydrad-rsh; env' "$HYDRAD_PREFIX"
    expect_success
    on node1 sh -c 'eval "$(hydractl env)"; env' | grep -E '^(HYDRA|I_MPI|OMPI|PRTE)_' >wanted
    grep -Fx "HYDRA_LAUNCHER_EXEC=$HYDRAD_PREFIX/bin/hydrad-rsh" wanted
    diff <(sort wanted) <(grep -E '^(HYDRA|I_MPI|OMPI|PRTE)_' out | sort)

    for name in mpiexec mpirun; do
        capture on node1 bash -c "$modules; module load hydrad-mpiexec; $name -host node2 -n 1 false" "$HYDRAD_PREFIX"
        expect_status 1
        expect_message 'rank 0 .* on node2 exited with code 1'
    done
}
