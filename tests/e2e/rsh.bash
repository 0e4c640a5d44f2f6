# What the tests of hydrad-rsh under the stock launchers share.
# shellcheck disable=SC2034,SC2154 # helpers.bash and the tests share these variables

source "$BATS_TEST_DIRNAME/helpers.bash"

any_rank='${PMI_RANK:-$OMPI_COMM_WORLD_RANK}'
sleeper=(sh -c "echo rank $any_rank pid \$\$ host \$(uname -n) proxy \$PPID; exec sleep 600")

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
    awk -v host="$1" '$1 == "rank" && $6 == host { print $8 }' out
}

# The first lines of what hydrad-rsh said, but for a slow machine's notice. Open MPI 5 puts a NUL in its own messages.
told() {
    grep -a 'hydrad-rsh: ' err | grep -av 'waiting for .*; it is given up after '
}

# expect_told REGEX: it is the first thing that hydrad-rsh said.
expect_told() {
    told | head -n 1 | grep -Eq -- "hydrad-rsh: $1" || fail "hydrad-rsh did not begin with /$1/"
}

# After a killed proxy: the launcher returned by itself, nothing is left, and nothing else was blamed.
expect_orderly_end() {
    ! grep -aq '^timeout: ' err || fail "the launcher hung"
    # Open MPI starts its own node's ranks itself, and version 5 then abandons them.
    [[ $mpi != */ompi5 ]] || send KILL "$(pid_on node1)" 2>/dev/null || true
    expect_nothing_left
    (($(told | wc -l) == 1)) || fail "hydrad-rsh said more than one thing"
}
