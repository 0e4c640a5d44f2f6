# What the tests of hydrad-rsh under the stock launchers share. HYDRAD_TEST_KILLS is how often each kills a proxy.
# shellcheck disable=SC2034,SC2154 # helpers.bash and the tests share these variables

source "$BATS_TEST_DIRNAME/helpers.bash"

kills=${HYDRAD_TEST_KILLS:-2}
any_rank='${PMI_RANK:-$OMPI_COMM_WORLD_RANK}'
sleeper=(sh -c "echo rank $any_rank pid \$\$ host \$(uname -n); exec sleep 600")

# use_launcher LIBRARY: sets $mpiexec to the library's own launcher, with the variables of `hydractl env`.
use_launcher() {
    local prefix=$HYDRAD_TEST_CACHE/mpi/$1 setting
    use_mpi "$1"
    case $1 in
    mpich4) mpiexec=(mpiexec.hydra) ;;
    mpich5 | mvapich) mpiexec=("$prefix/bin/mpiexec.hydra") ;;
    impi) mpiexec=(env I_MPI_ROOT="$prefix" FI_PROVIDER_PATH="$prefix/lib" "$prefix/bin/mpiexec.hydra") ;;
    ompi4) mpiexec=(orterun --bind-to none --mca routed_radix 16) ;;
    ompi5) mpiexec=("$prefix/bin/mpirun" --bind-to none --prtemca rml_base_radix 16) ;;
    esac
    if [[ $1 = ompi? ]]; then host_option=-H; else host_option=-hosts; fi
    per_node=(-ppn 1)
    [[ $1 != ompi? ]] || per_node=()
    while read -r setting; do environment+=("$setting"); done < <(
        "$HYDRAD_PREFIX/bin/hydractl" env --json | jq -r 'to_entries[] | "\(.key)=\(.value)"')
}

# stock NODES COMMAND...: one rank on each node.
stock() {
    on node1 "${wrapper[@]}" "${mpiexec[@]}" "$host_option" "$(hosts "$1")" "${per_node[@]}" -n "$@"
}

# start_stock NODES COMMAND...: in the background, until every rank has said who it is. `finish` waits for it.
start_stock() {
    : >out
    stock "$@" >out 2>err 3>&- &
    background_job=$!
    await_ranks "$1"
}

# pid_on NODE: that of its rank.
pid_on() {
    awk -v host="$1" '$1 == "rank" && $6 == host { print $4 }' out
}

proxy_on() {
    process_field "$(pid_on "$1")" PPid
}

# The first lines of what hydrad-rsh said, but for a slow machine's notice. Open MPI 5 puts a NUL in its own messages.
told() {
    grep -a 'hydrad-rsh: ' err | grep -av 'waiting for .*; it is given up after '
}

# expect_told REGEX: it is the first thing that hydrad-rsh said.
expect_told() {
    told | head -n 1 | grep -Eq -- "hydrad-rsh: $1" || fail "hydrad-rsh did not begin with /$1/"
}

# kill_proxies NODES VICTIM...: $kills runs, in each of which the next victim's proxy is killed. The explanation must be
# there when the launcher returns. Every other time its rank is killed with it, so that nothing holds its socket.
kill_proxies() {
    local nodes=$1 victims=("${@:2}") round victim targets
    for ((round = 0; round < kills; round++)); do
        start_stock "$nodes" "${sleeper[@]}"
        victim=${victims[round % ${#victims[@]}]}
        targets=("$(proxy_on "$victim")")
        ((round % 2)) || targets+=("$(pid_on "$victim")")
        send KILL "${targets[@]}" || true # the rank may have been ended for it already
        finish
        expect_told "the launcher's [a-z_]+ \(pid ${targets[0]}\) on $victim was killed by SIGKILL"
        expect_err '^  the sender is not known: only a hydrad that uses BPF'
        ! grep -q '^timeout: ' err || fail "the launcher hung"
        # Open MPI starts its own node's ranks itself, and version 5 then abandons them.
        [[ $mpi != */ompi5 ]] || send KILL "$(pid_on node1)" 2>/dev/null || true
        expect_nothing_left
        (($(told | wc -l) == 1)) || fail "hydrad-rsh said more than one thing"
    done
}
