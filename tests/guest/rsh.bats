#!/usr/bin/env bats
# What only a kernel of our own can show under a stock launcher: who sent a signal, and real OOM kills.
# The guest is the 40th node of a cluster, and the launcher is on node1. HYDRAD_TEST_KILLS is how often each launcher
# has its proxy in the guest killed, on two nodes and again on 40.

source "$BATS_TEST_DIRNAME/../e2e/rsh.bash"

user=member
kills=${HYDRAD_TEST_KILLS:-2}
guest_place=2 # in the launcher's list of hosts

hosts() {
    local names
    mapfile -t names < <(seq -f node%g $(($1 - 1)))
    local IFS=, all=("${names[@]:0:guest_place-1}" guest "${names[@]:guest_place-1}")
    echo "${all[*]}"
}

leftovers() {
    cluster_leftovers
    as_root sh -c 'ps -o pid=,comm= -u member; find /sys/fs/cgroup -name "rank-*"'
}

# Prints the files that the libraries' proxies need, but for shared libraries.
proxy_files() {
    local conda=$HYDRAD_TEST_CACHE/mpi
    find /usr/bin/{hydra_pmi_proxy,orted} /etc/openmpi /usr/lib/*/{openmpi/lib/openmpi3,pmix2/lib/pmix} \
        "$conda"/*/bin/hydra_*_proxy "$conda"/ompi5/{bin/prted,etc,lib/pmix} -xtype f 2>/dev/null
}

setup_file() {
    local files
    boot_guest --cgroup-v2
    start_cluster 39
    guest join
    as_root sh -ec 'mkdir -p /etc/hydrad; echo allow_groups = mpi >/etc/hydrad/hydrad.conf'
    start_hydrad_in_guest
    mapfile -t files < <(proxy_files)
    { printf '%s\n' "${files[@]}" && ldd "${files[@]}" 2>/dev/null | awk '$2 == "=>" && $3 ~ /^\// { print $3 }'; } |
        xargs realpath --no-symlinks | sort -u |
        tar --create --dereference --absolute-names --files-from - --file "$HYDRAD_GUEST/share/proxies.tar"
    as_root tar --extract --absolute-names --skip-old-files --file /host/proxies.tar
}

# clean_run NODES
clean_run() {
    local names
    capture stock "$1" uname -n
    expect_status 0
    [[ ! $(told) ]] || fail "hydrad-rsh spoke in a clean run"
    IFS=, read -ra names < <(hosts "$1")
    expect_out "${names[@]}"
    expect_nothing_left
}

# kill_proxy ROUND: the explanation must be there when the launcher returns. Every other time the rank is killed too,
# so that nothing holds the proxy's socket.
kill_proxy() {
    local proxy rank=''
    proxy=$(proxy_on guest)
    (($1 % 2)) || rank=$(pid_on guest)
    # The rank may have been ended for it already.
    sender=$(as_root sh -c 'echo $$; kill -KILL $1; [ ! "$2" ] || kill -KILL $2 || true' sh "$proxy" "$rank")
    finish
    expect_told "the launcher's [a-z_]+ \(pid $proxy\) on guest was killed by SIGKILL"
    expect_err "^  the signal was sent by pid $sender \(sh, uid 0\)"
    expect_orderly_end
}

# The last host is a leaf below another node's proxy, and the other place has proxies below it.
expect_place_in_tree() {
    if ((guest_place == 40)); then
        as_root ss --no-header --tcp --resolve state established sport = :6840 >callers
        grep -Eq ' node([2-9]|[0-9]{2}):' callers || fail "the guest's proxy is not below another: $(<callers)"
    else
        as_root pgrep -u member -x hydrad-rsh >/dev/null || fail "the guest has no proxies below it"
    fi
}

# clean_runs_and_killed_proxies LIBRARY [INNER_PLACE]: the latter for a launcher whose proxies start others.
clean_runs_and_killed_proxies() {
    local round places=(40 "${2:-2}" "${2:-2}" 40)
    use_launcher "$1"
    clean_run 2
    for ((round = 0; round < kills; round++)); do
        start_stock 2 "${sleeper[@]}"
        kill_proxy $round
    done
    guest_place=40
    clean_run 40
    for ((round = 0; round < kills; round++)); do
        guest_place=${places[round % 4]}
        start_stock 40 "${sleeper[@]}"
        [[ ! ${2:-} ]] || expect_place_in_tree
        kill_proxy $round
    done
}

@test "MPICH 4: clean runs, and whoever kills a proxy is named, on 2 nodes and on 40" {
    clean_runs_and_killed_proxies mpich4
}

@test "MPICH 5: clean runs, and whoever kills a proxy is named, on 2 nodes and on 40" {
    clean_runs_and_killed_proxies mpich5
}

@test "MVAPICH: clean runs, and whoever kills a proxy is named, on 2 nodes and on 40" {
    clean_runs_and_killed_proxies mvapich
}

@test "Intel MPI: clean runs, and whoever kills a proxy is named, on 2 nodes and on 40" {
    clean_runs_and_killed_proxies impi 4
}

@test "Open MPI 4: clean runs, and whoever kills a proxy is named, on 2 nodes and on 40" {
    clean_runs_and_killed_proxies ompi4 2
}

@test "Open MPI 5: clean runs, and whoever kills a proxy is named, on 2 nodes and on 40" {
    clean_runs_and_killed_proxies ompi5 2
}

@test "whoever kills a rank is named" {
    use_launcher mpich4
    start_stock 2 "${sleeper[@]}"
    kill_as_root KILL "$(pid_on guest)"
    finish
    expect_told "rank 1 \(pid $(pid_on guest)\) on guest was killed by SIGKILL"
    expect_err "^  the signal was sent by pid $sender \(sh, uid 0\)"
}

@test "a rank that runs out of the job's memory is named" {
    use_launcher mpich4
    limit_memory 64
    as_root hydractl job --sched test --id 7 --state running --uid 61001 --cgroup "${cgroup%/task}"
    environment+=(HYDRAD_JOB=test:7)
    capture stock 2 sh -c "[ \$PMI_RANK = 0 ] || exec $hog"
    expect_told "rank 1 \(pid [0-9]+\) on guest was killed by the kernel: out of memory"
    expect_err "job 7 reached its limit of 64 MiB"
}
