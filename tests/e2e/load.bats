#!/usr/bin/env bats
# Others are served while one user's flood, or a stalled log or process, still holds. tests/e2e/delays measures how soon.

source "$BATS_TEST_DIRNAME/impostor.bash"

setup() {
    if [[ $BATS_TEST_DESCRIPTION = *memory* ]]; then without_sanitizers; fi
    start_cluster 2
    install_impostor
    log=$HYDRAD_CLUSTER/node2/hydrad.log
}

@test "more idle or dribbling connections than the daemon takes shut nobody out" {
    for manner in idle dribbling; do
        start_impostor node2 loiter 2200 $manner
        expect_served
        user=colleague impostor node1 hello node2 no-ticket
        has_lines 1 'no ticket' said
        (($(find "$HYDRAD_CLUSTER/proc/$(daemon_pid node2)/fd" | wc -l) < 2048 + 256 + 100))
        release
    done
}

@test "a flood of runs is refused at its user's limit, and takes neither others' room nor their lines in the log" {
    start_impostor node2 crowd 1024
    launch -hosts node2 -n 1 true
    expect_message 'at most 1024 runs'
    expect_served
    user=colleague launch -hosts node2 -n 1 false
    await has_lines 1 'uid 61002 \(false\)' "$log"
    await has_lines 1 'uid 61001 are too many to log' "$log"
    (($(grep -c crowd "$log") < 1024))
    release
}

@test "one user's large requests and reports take a bounded share of the daemon's memory" {
    start_impostor node2 hoard 250
    expect_served
    # Unchecked they take 750 MB. The bound is 64 MiB for each sort, and twice that on the way to the disk.
    (($(process_field "$(daemon_pid node2)" VmHWM) < 400000))
    await has_lines 1 'uid 61001 hold 64 MiB of reports' "$log"
    release
}

@test "a log that takes no more holds nobody up, and gets its lines later" {
    cluster stop node2 hydrad
    rm "$log"
    mkfifo "$log"
    exec {pipe}<>"$log"
    cluster start node2 hydrad
    dd if=/dev/zero of="$log" bs=1 oflag=nonblock 2>/dev/null || true
    rm "$log"
    launch -hosts node2 -n 1 false
    expect_status 1
    expect_served
    timeout "$time_limit" grep -aq 'uid 61001 (false)' <&"$pipe"
}

# A process that is stuck within exec, as on FUSE, blocks the readers of its /proc/PID/stat. A FIFO stands in for that.
@test "a shepherd whose /proc/PID/stat blocks holds up nobody, nor a restart" {
    start_impostor node2 pester
    await compgen -G "$HYDRAD_CLUSTER/node2/state/runs/*.open"
    user=root on node2 sh -c "mkfifo /run/stalled && mount -n --bind /run/stalled /proc/$(<pid)/stat"
    touch go
    await has_lines 1 ^status ready
    await is_stalled node2 1
    expect_served
    cluster kill node2 hydrad
    cluster start node2 hydrad
    expect_served
    expect_json status.json '.runs | any(.uid == 61001)'
    release
}
