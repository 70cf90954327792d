"""Jacobi iterations on a periodic grid of CuPy arrays, divided by rows.

mpiexec -n 4 --gpus-per-proc 1 python cupy_halo.py
"""

import math
import sys

import cupy  # type: ignore[import]
from mpi4py import MPI  # type: ignore[import]

ROW_COUNT = 256  # of one rank
COLUMN_COUNT = 4096
ITERATION_COUNT = 100


def exchange_halos(grid: cupy.ndarray, comm: MPI.Comm) -> None:
    above, below = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    cupy.cuda.get_current_stream().synchronize()  # MPI does not wait for the program's streams
    MPI.Request.Waitall(
        [
            comm.Irecv(grid[0], above, tag=0),
            comm.Irecv(grid[-1], below, tag=1),
            comm.Isend(grid[-2], below, tag=0),
            comm.Isend(grid[1], above, tag=1),
        ]
    )


def sum_grid(grid: cupy.ndarray, comm: MPI.Comm) -> float:
    total = grid[1:-1].sum(keepdims=True)
    cupy.cuda.get_current_stream().synchronize()
    comm.Allreduce(MPI.IN_PLACE, total)
    return float(total[0, 0])


def main() -> int:
    comm = MPI.COMM_WORLD
    grid = cupy.full((ROW_COUNT + 2, COLUMN_COUNT), comm.rank**2 + 1.0)
    initial_sum = sum_grid(grid, comm)
    for _ in range(ITERATION_COUNT):
        exchange_halos(grid, comm)
        sides = cupy.roll(grid[1:-1], 1, axis=1) + cupy.roll(grid[1:-1], -1, axis=1)
        grid[1:-1] = (grid[:-2] + grid[2:] + sides) / 4
    final_sum = sum_grid(grid, comm)
    if comm.rank == 0:
        print(f"sum before: {initial_sum:.9g}, after: {final_sum:.9g}")
    return 0 if math.isclose(initial_sum, final_sum) else 1


if __name__ == "__main__":
    sys.exit(main())
