"""The ping-pong and allreduce of calls.c, through mpi4py. Same arguments and output."""

import sys
from array import array
from collections.abc import Callable

from mpi4py import MPI  # type: ignore

WORLD = MPI.COMM_WORLD
RANK: int = WORLD.Get_rank()


def make_pingpong(size: int) -> Callable[[int], None]:
    out, received = bytearray(size), bytearray(size)

    def operation(iteration: int) -> None:
        if iteration % 2 == RANK:
            out[-1] = iteration % 256
            WORLD.Send(out, 1 - RANK)
        elif RANK < 2:
            WORLD.Recv(received, 1 - RANK)
            assert received[-1] == iteration % 256

    return operation


def make_allreduce(size: int) -> Callable[[int], None]:
    terms = array("d", [0]) * ((size + 7) // 8)
    sums, rank_count = array("d", terms), WORLD.Get_size()

    def operation(iteration: int) -> None:
        terms[-1] = iteration
        WORLD.Allreduce(terms, sums)
        assert sums[-1] == rank_count * iteration

    return operation


def time_operations(operation: Callable[[int], None], iteration_count: int) -> float:
    WORLD.Barrier()
    start_time = MPI.Wtime()
    for iteration in range(iteration_count):
        operation(iteration)
    return float(WORLD.allreduce(MPI.Wtime() - start_time, MPI.MAX))


def measure_point(point: str) -> None:
    family, size = point.split(":")
    operation = {"pingpong": make_pingpong, "allreduce": make_allreduce}[family](int(size))
    iteration_count = 2
    time_operations(operation, iteration_count)
    while time_operations(operation, iteration_count) < 0.004:
        iteration_count *= 2
    for _ in range(3):
        microseconds = time_operations(operation, iteration_count) * 1e6 / iteration_count
        if RANK == 0:
            print(f"{point} {microseconds:.4f} 0", flush=True)


for argument in sys.argv[1:]:
    measure_point(argument)
