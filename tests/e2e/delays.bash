# What tests/e2e/delays and tests/guest/delays share. Each defines `as_bystander HOST COMMAND...`.

rounds=${1:-50}

# time_command HOST COMMAND...: prints "median/longest" in ms, and makes the file too-slow past a second.
time_command() {
    as_bystander "$1" bash -c 'for ((i = 0; i < $0; i++)); do
        began=${EPOCHREALTIME/./}
        "$@" >/dev/null || exit
        echo $(((${EPOCHREALTIME/./} - began) / 1000))
    done' "$rounds" "${@:2}" | sort -n >durations
    awk '{ ms[NR] = $1 } END { printf "%12s", ms[int((NR + 1) / 2)] "/" ms[NR] }' durations
    (($(tail -n 1 durations) <= 1000)) || touch too-slow
}
