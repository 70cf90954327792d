#!/usr/bin/env bash
# multi_host_test.sh WITH_HOSTS PROGRAM
#
# Runs multi_host.c under Hydra on two hosts in namespaces. Exits with 77 if it cannot create them.
set -euo pipefail
with_hosts=("$1" 2 10gbit)
program=$2

if ! command -v mpiexec.hydra || ! "${with_hosts[@]}" true; then exit 77; fi

run_job() { # PARENT_HOSTS PARENT_COUNT ARGUMENT...
  echo "$*"
  "${with_hosts[@]}" mpiexec.hydra -hosts "$1" -n "$2" "$program" "${@:3}"
}

run_job host1,host2 3 shared host2 host1 host2
run_job host1 1 shared host1 host2
run_job host1,host2 2 undumpable host1 host2
# Two names of one host.
run_job host1,localhost 2 private host1
