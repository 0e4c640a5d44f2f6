#!/usr/bin/env bats
# Binding, as the kernel sees it. tests/unit/binding.c has the layouts on larger machines.

source "$BATS_TEST_DIRNAME/usage.bash"

own_cpus='sed -n "s/^Cpus_allowed_list:\s*//p" /proc/self/status'
show_cpus="echo \$PMI_RANK \$($own_cpus)"

# $first and $second are CPUs of different cores.
setup() {
    local cpus
    cpus=$(hwloc-calc --restrict "$(hwloc-bind --get)" --no-smt --physical-output --intersect pu all)
    IFS=, read -r first second _ <<<"$cpus"
    [[ $second ]] || skip "needs two cores"
    wrapper=(taskset -c "$first,$second")
}

# hold NAME NODE ARGUMENT...: a run in the background, whose rank has written its CPUs to NAME. `release` ends them all.
hold() {
    on "$2" "${wrapper[@]}" hydrun -n 1 "${@:3}" \
        sh -c "$own_cpus >$1; until [ -e released ]; do sleep 0.05; done" 3>&- &
    holders+=($!)
}

release() {
    touch released
    wait "${holders[@]}"
    holders=()
    rm released
}

# Two sockets of four cores. GPUs 0-3 are on the first, with CPUs 0-3, and GPUs 4-7 on the second.
make_gpu_machine() {
    lstopo-no-graphics -i 'pack:2 numa:1 core:4 pu:1' --of xml | awk '
        { print }
        /type="Package"/ {
            for (end = gpu + 4; gpu < end; gpu++)
                printf "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" pci_type=\"0302 [10de:2330] [10de:16c1] a1\"/>\n", gpu + 1
        }' >machine.xml
}

@test "each way to bind reaches the ranks, inside the CPUs that the job has" {
    start_cluster 1 --no-hydrad
    local options
    for options in "-bind-to core" "-bind-to hwthread -map-by core" "-bind-to user:$first,$second" "--dialect intel" \
        "--dialect intel -genv I_MPI_PIN_DOMAIN core" "--dialect intel -genv I_MPI_PIN_PROCESSOR_LIST $first,$second"; do
        read -ra words <<<"$options"
        launch -n 2 "${words[@]}" sh -c "$show_cpus"
        expect_success
        expect_out "0 $first" "1 $second"
    done

    wrapper=(taskset -c "$second")
    environment=(HYDRA_BINDING=socket)
    launch -n 2 sh -c "$show_cpus"
    expect_success
    expect_out "0 $second" "1 $second"
}

@test "the report and --dry-run say what remote ranks get, and memory is bound too" {
    start_cluster 2
    wrapper=()
    local run=(-hosts "node1,node2" -ppn 2 -n 4 -bind-to core -membind bind)
    launch "${run[@]}" -report-bindings sh -c "echo rank \$PMI_RANK on \$(uname -n): CPUs \$($own_cpus)\; \
        memory bound to NUMA \$(sed -n '1s/^\S* bind:\(\S*\).*/\1/p' /proc/self/numa_maps)"
    expect_status 0
    [[ $(sed 's/.*CPUs //' out | sort -u | wc -l) = 2 ]]
    diff <(sort out) <(sed 's/^hydrun: //' err | sort)
    mv out seen
    launch "${run[@]}" --dry-run true
    expect_success
    diff <(sort seen) <(sed 's/true \[\(.*\)\]$/\1/' out)
}

@test "two runs that start at once get different cores, which are free again afterwards" {
    start_cluster 1
    hold a node1 -bind-to hwthread
    user=colleague hold b node1 -bind-to hwthread
    await test -s a -a -s b
    [[ $(sort -n a b | paste -sd ' ') = "$first $second" ]]

    launch -n 2 -bind-to core sh -c "$show_cpus" # with none free, it shares
    expect_success
    expect_out "0 $first" "1 $second"
    release
    launch -n 1 -bind-to core sh -c "$show_cpus"
    expect_out "0 $first"
}

@test "a remote run avoids the cores of one that began before hydrad restarted" {
    start_cluster 2
    wrapper=()
    hold held node2 -bind-to core
    await test -s held
    cluster stop node2 hydrad
    cluster start node2 hydrad
    launch -hosts node2 -n 1 -bind-to core sh -c "$own_cpus"
    expect_success
    [[ -s out && $(<out) != "$(<held)" ]]
    release
}

@test "a binding that one node cannot meet is one line, and no node starts a rank" {
    start_cluster 2
    wrapper=(taskset -c "$first")
    launch -hosts node1,node2 -ppn 1 -n 2 -bind-to "user:$second" touch started
    expect_status 126
    expect_message "node1: .*names CPU $second, but the job has only $first"
    expect_cause kind=launch reason=binding host=node1
    [[ $(wc -l <err) = 1 && ! -e started ]]
    expect_nothing_left
}

@test "mistakes in binding options and variables are refused" {
    start_cluster 1 --no-hydrad
    expect_refusal "-bind-to takes .* not 'cpre'" -bind-to cpre true
    expect_refusal "N in -bind-to core:N" -bind-to core:0 true
    expect_refusal "user: takes" -bind-to user:0,,1 true
    expect_refusal "-map-by takes" -map-by socket=2 true
    expect_refusal "-membind takes" -membind nexttouch true
    expect_refusal "-gpus-per-proc must be a number" -gpus-per-proc -1 true
    expect_refusal "I_MPI_PIN_DOMAIN takes" --dialect intel -genv I_MPI_PIN_DOMAIN '[f,' true
    expect_refusal "I_MPI_PIN_PROCESSOR_LIST takes" --dialect intel -genv I_MPI_PIN_PROCESSOR_LIST all:grain=2 true
    expect_refusal "I_MPI_PIN differs" --dialect intel -n 1 -env I_MPI_PIN 0 true : -n 1 true
    expect_refusal "needs 3 cores, but the job has 2" --dry-run -bind-to core:3 true
}

@test "ranks get the nearest of the job's GPUs, on a synthetic machine" {
    start_cluster 1 --no-hydrad
    make_gpu_machine
    wrapper=()
    environment=(HWLOC_XMLFILE=machine.xml "CUDA_VISIBLE_DEVICES=2,3")
    launch -n 2 -l -gpus-per-proc 1 printenv CUDA_VISIBLE_DEVICES
    expect_success
    expect_out "[0] 2" "[1] 3"

    environment=(HWLOC_XMLFILE=machine.xml CUDA_DEVICE_ORDER=FASTEST_FIRST)
    launch -n 1 -gpus-per-proc 2 printenv CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER
    expect_out 0,1 PCI_BUS_ID
    launch --dry-run -n 2 -bind-to core -map-by socket -gpus-per-proc 2 true
    expect_out "rank 0 on node1: true [CPUs 0; NUMA 0; GPUs 0,1]" "rank 1 on node1: true [CPUs 4; NUMA 1; GPUs 4,5]"
}

@test "-gpus-per-proc on a node without GPUs says so" {
    [[ ! -d /proc/driver/nvidia ]] || skip "this machine has GPUs"
    start_cluster 1
    environment=("CUDA_VISIBLE_DEVICES=2,3")
    launch -n 2 -gpus-per-proc 1 printenv CUDA_VISIBLE_DEVICES
    expect_status 126
    expect_message "no GPUs"
    [[ $(wc -l <err) = 1 && ! -s out ]]
}

# Sets $file to the answer that a rank gets, or to nothing.
ask_for_topology() {
    launch -n 1 "$programs/pmi-say" "cmd=get kvsname= key=PMI_hwloc_xmlfile"
    expect_success
    file=$(sed -n 's/.*rc=0 value=//p' out)
}

@test "the topology file is made when first needed, once a boot, and shows the whole machine" {
    start_cluster 1 --no-hydrad
    mkdir -m 1777 tmp
    environment=("TMPDIR=$PWD/tmp")
    wrapper=(taskset -c "$second")
    launch -n 2 "$programs/pmi-exchange" all
    launch -n 1 --dialect intel true
    expect_success
    [[ -z $(ls tmp) ]]

    ask_for_topology
    [[ $(on node1 stat -c '%U %a' "$file") = "member 600" ]]
    [[ $(hwloc-calc -i "$file" -N pu all) = "$(hwloc-calc --disallowed -N pu all)" ]]
    ln "$file" original
    ask_for_topology
    [[ $file -ef original ]]

    echo "<!-- boot $(</proc/sys/kernel/random/boot_id) -->" >>original # not the node's
    ask_for_topology
    [[ -s $file && ! $file -ef original ]]
}

@test "a topology file that another user owns is neither served nor read" {
    start_cluster 1 --no-hydrad
    mkdir -m 1777 tmp
    environment=("TMPDIR=$PWD/tmp")
    ask_for_topology
    make_gpu_machine
    { cat machine.xml && tail -n 1 "$file"; } >planted
    install -o "$(on node1 id -u colleague)" -m 644 planted "$file"
    ask_for_topology
    [[ -z $file ]]
    launch -n 1 -bind-to core:3 --dry-run true
    expect_message "the job has 2"
    launch -n 2 -bind-to core sh -c "$show_cpus"
    expect_out "0 $first" "1 $second"
}

@test "hydrun and the shepherd do not load hwloc or libsystemd" {
    ldd "$HYDRAD_PREFIX/bin/hydrun" "$HYDRAD_PREFIX/libexec/hydrad/hydrad-shepherd" >"$BATS_TEST_TMPDIR/libraries"
    [[ $(<"$BATS_TEST_TMPDIR/libraries") != *@(hwloc|libsystemd)* ]]
}

# agrees_with DIALECT LIBRARY
agrees_with() {
    use_mpi "$2"
    start_cluster 1 --no-hydrad
    user=root on node1 "$source_dir/tests/e2e/compare-binding" "$1" "$HYDRAD_TEST_CACHE/mpi/$2/bin/mpiexec.hydra" 1 20
}

@test "bindings equal those of MPICH's mpiexec on synthetic machines" {
    agrees_with mpich mpich5
}

@test "bindings equal those of Intel's mpiexec on synthetic machines" {
    agrees_with intel impi
}
