# For tests that turn tests/e2e/impostor, or a stalled service, on a cluster's daemons.
# shellcheck disable=SC2154 # helpers.bash sets the variables

source "${BASH_SOURCE[0]%/*}/helpers.bash"

# The checkout may be closed to the cluster's users.
install_impostor() {
    cp -r "$source_dir/tests/e2e/impostor" "$source_dir/include/wire" "$HYDRAD_CLUSTER"
    chmod -R a+rX "$HYDRAD_CLUSTER"/{impostor,wire}
}

# impostor NODE VERB ARGUMENT...: leaves what it prints in `said`.
impostor() {
    on "$1" "$HYDRAD_CLUSTER/impostor" "${@:2}" >said
    cat -v said
}

# start_impostor NODE VERB ARGUMENT...: for a verb that lasts until `release`.
start_impostor() {
    rm -f release ready heard
    time_limit=600 on "$1" "$HYDRAD_CLUSTER/impostor" "${@:2}" >ready 3>&- &
    impostor_job=$!
    await test -s ready
}

# Fails if the impostor has.
release() {
    touch release
    wait "$impostor_job"
}

daemon_pid() {
    cat "$HYDRAD_CLUSTER/$1/${2:-hydrad}.pid"
}

# Whoever on that node looks up a user waits for ever, as on a dead directory server. Use on_by_number there.
stall_name_service() {
    user=root on "$1" sh -c 'fifo=$(mktemp -u) && mkfifo -m 644 "$fifo" && mount -n --bind "$fifo" /etc/passwd'
}

# Prints how many of the daemon's threads wait to open a FIFO.
count_stalled() {
    grep -Els 'wait_for_partner|fifo_open|pipe_wait' "$HYDRAD_CLUSTER/proc/$(daemon_pid "$1")"/task/*/wchan | wc -l
}

# is_stalled NODE THREADS
is_stalled() {
    (($(count_stalled "$1") >= $2))
}

# The lookups that have stalled stay so.
restore_name_service() {
    user=root on "$1" umount -n --lazy /etc/passwd
}

# on_by_number UID NODE COMMAND...
on_by_number() {
    user=root on "$2" perl -e '$id = shift; $( = $) = "$id $id"; $< = $> = $id; exec @ARGV' "$1" "${@:3}"
}

is_quiet() {
    on_by_number 0 "$1" hydractl status --json | jq -e '.runs == []' >/dev/null
}

# The rank is in a cgroup of its own only if the daemon has answered its shepherd.
expect_served_locally() {
    capture on_by_number 61002 node2 hydrun -n 1 grep -c /rank-0 /proc/self/cgroup
    expect_success
    on_by_number 0 node2 hydractl status --json >status.json
}

expect_served() {
    expect_served_locally
    user=colleague launch -hosts node2 -n 1 uname -n
    expect_success
    expect_out node2
}
