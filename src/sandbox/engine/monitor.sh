#!/bin/sh
# Runs the conmon that is linked beside it. For a worker's container it leaves out the command
# that conmon would run at the end: one more Podman process, which cleans up what harness removes anyway.
case " $* " in
*" -n harness-worker-"*)
    is_value=
    for argument; do
        shift
        case $is_value$argument in
        --exit-command | --exit-command-arg) is_value=yes ;;
        *)
            [ -n "$is_value" ] || set -- "$@" "$argument"
            is_value=
            ;;
        esac
    done
    ;;
esac
exec "$0.real" "$@"
