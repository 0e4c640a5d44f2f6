# The cluster's namespaces, cgroups and network. The bridge is on `head`, whose processes keep the PID namespace alive.

readonly NETWORK=10.77.0
readonly LIFETIME_SECONDS=3600 # a cluster that nobody takes down ends by itself
nodes=()
shared_memory=false

locate_cluster() {
    local key
    cluster=${HYDRAD_CLUSTER:-$HYDRAD_TEST_WORK/cluster}
    key=$(cksum <<<"$cluster")
    cgroup=$(findmnt -nfo TARGET -t cgroup2) || die "needs a cgroup2 mount: mount -t cgroup2 none /mnt"
    cgroup+=/hydrad-test-${key%% *}
}

is_up() {
    [[ -e $cluster/proc/1 ]] && grep -qs '^populated 1' "$cgroup/head/cgroup.events"
}

# await WHAT COMMAND...
await() {
    local deadline=$((SECONDS + 60))
    until "${@:2}" 2>/dev/null; do
        ((SECONDS < deadline)) || die "gave up waiting for $1"
        sleep 0.02
    done
}

on_each_node() {
    local node job jobs=()
    for node in "${nodes[@]}"; do
        "$@" "$node" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
}

# exec_on NODE CGROUP USER [NAME=VALUE...] COMMAND...: replaces this shell.
exec_on() {
    local namespaces user=$3 become=()
    namespaces=$cluster$(readlink "$cluster/$1/ns")
    echo "$BASHPID" >"$2/cgroup.procs"
    [[ $user = root ]] || become=(setpriv --reuid "$user" --regid "$user" --init-groups)
    exec nsenter --pid="$namespaces/pid" --net="$namespaces/net" --uts="$namespaces/uts" --ipc="$namespaces/ipc" \
        --mount="$namespaces/mnt" "${become[@]}" env -i -C "$PWD" \
        PATH="$HYDRAD_PREFIX/bin:$HYDRAD_PREFIX/sbin:/usr/sbin:/usr/bin:/sbin:/bin" LANG=C TMPDIR=/run/tmp \
        HOME="$cluster/home" USER="$user" LOGNAME="$user" HYDRAD_CLUSTER="$cluster" "${@:4}"
}

on() {
    (exec_on "$1" "$cgroup/$1/services" root "${@:2}")
}

# What outlives this script must not hold the caller's pipes open, or the caller waits for it.
close_inherited() {
    local path fd
    for path in "/proc/$BASHPID/fd"/*; do
        fd=${path##*/}
        if ((fd > 2)); then exec {fd}>&-; fi
    done
    exec </dev/null
}

# start_on NODE LOG COMMAND...: for a command that leaves a daemon behind.
start_on() {
    (close_inherited && cd / && on "$1" "${@:3}") >>"$2" 2>&1 ||
        die "a start on $1 failed; ${2##*/} ends: $(tail -n 5 "$2")"
}

write_etc() {
    local node
    mkdir -p "$cluster/etc"
    {
        echo "127.0.0.1 localhost"
        echo "$NETWORK.254 head"
        echo "$NETWORK.253 guest" # once it has joined
        for node in "${nodes[@]}"; do echo "$NETWORK.${node#node} $node"; done
    } >"$cluster/etc/hosts"
    # An empty home and /bin/sh, so that no start-up file slows ssh down.
    {
        printf "%s:x:%d:%d::$cluster/home:/bin/sh\n" root 0 0 member 61001 61001 colleague 61002 61002 \
            outsider 61003 61003
        grep -v '^root:' /etc/passwd
    } >"$cluster/etc/passwd"
    {
        printf '%s\n' mpi:x:61000:member,colleague member:x:61001: colleague:x:61002: outsider:x:61003:
        cat /etc/group
    } >"$cluster/etc/group"
    echo 'root:*:19000:0:99999:7:::' >"$cluster/etc/shadow"
    printf '%s: files\n' passwd group shadow hosts networks protocols services >"$cluster/etc/nsswitch.conf"
}

create_directories() {
    mkdir -p "$cluster/$1" "$cgroup/$1"/{login,services,runs}
    ln -s "$cgroup/$1" "$cluster/$1/cgroup"
    local source=uuid
    if $shared_memory; then source=boot_id; fi
    cat "/proc/sys/kernel/random/$source" >"$cluster/$1/boot_id"
}

# Runs within the new namespaces. sysfs is mounted afresh so that it lists this node's interfaces.
set_up_namespaces() {
    echo "$1" >/proc/sys/kernel/hostname
    mount -n -t tmpfs -o mode=755 tmpfs /run
    mount -n -t tmpfs tmpfs /dev/shm
    mkdir /run/{munge,sshd,slurmd,sys}
    mkdir -m 1777 /run/tmp
    mount -n -t sysfs sysfs /run/sys
    mount -n --bind /run/sys/class/net /sys/class/net
    mount -n --bind /run/sys/devices/virtual/net /sys/devices/virtual/net
    mount -n --bind "$HYDRAD_CLUSTER/$1/boot_id" /proc/sys/kernel/random/boot_id
    if [[ -d /proc/sys/net/ipv6 ]]; then echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6; fi
}

# Runs on head; the nodes inherit its mounts. The machine's own cgroup v1 groups are not ours to change.
set_up_head() {
    local file hierarchy
    for file in "$HYDRAD_CLUSTER"/etc/*; do mount -n --bind "$file" "/etc/${file##*/}"; done
    for hierarchy in $(findmnt -nlo TARGET -t cgroup); do mount -n -o remount,bind,ro "$hierarchy"; done
    set_up_namespaces head
    ip -batch - <<EOF
link set lo up
link add switch address 02:77:00:00:00:fe type bridge
address add $1.254/24 dev switch
link set switch up
EOF
}

# Runs in a node's new namespaces, and leaves a process that keeps them.
set_up_node() {
    set_up_namespaces "$1"
    setsid sleep infinity &
    ln -s "/proc/$!/ns" "$HYDRAD_CLUSTER/$1/ns"
    ip -batch - <<EOF
link set lo up
link add eth0 type veth peer name $1 netns 1
address add $2.${1#node}/24 dev eth0
link set eth0 up
EOF
    nsenter --target 1 --net ip link set "$1" master switch up
}

# Prints a script that calls FUNCTION, for a shell in other namespaces.
script_calling() {
    echo "set -e; $(declare -f set_up_namespaces "$1"); $*"
}

create_head() {
    umask 022
    create_directories head
    mkdir "$cluster/home"
    write_etc
    # As the namespace's init, bash reaps the orphans. It stays outside the nodes' cgroups, which get frozen.
    (
        close_inherited
        cd /
        echo "$BASHPID" >"$cgroup/head/services/cgroup.procs"
        exec setsid -f bash -c "ln -s /proc/\$\$/root/proc \"\$0/proc\"
            exec unshare --pid --fork --mount-proc --net --uts --ipc \
                bash -c 'ln -s /proc/1/ns \"\$0/head/ns\"; sleep $LIFETIME_SECONDS & wait' \"\$0\"" "$cluster"
    ) >"$cluster/head/setup.log" 2>&1
    await "the cluster's namespaces" test -L "$cluster/head/ns"
    on head bash -c "$(script_calling set_up_head "$NETWORK")"
}

create_node() {
    local namespaces=(--net --uts --mount)
    $shared_memory || namespaces+=(--ipc)
    create_directories "$1"
    write_hydrad_config "$1"
    start_on head "$cluster/$1/setup.log" \
        unshare "${namespaces[@]}" bash -c "$(script_calling set_up_node "$1" "$NETWORK")"
}

# Failed address look-ups are forgotten too, or the link would stay down for a few seconds more.
restore_link() {
    on head ip link set "$1" master switch
    on head find "$cluster" -maxdepth 2 -name ns -exec nsenter --net={}/net ip neigh flush nud failed ';'
}

set_frozen() {
    echo "$2" >"$cgroup/$1/cgroup.freeze"
    await "$1 to freeze or thaw" grep -q "^frozen $2" "$cgroup/$1/cgroup.events"
}

remove_cgroup() {
    grep -rh --include=cgroup.procs . "$cgroup" | xargs -r kill -KILL
    find "$cgroup" -depth -type d -delete
}
