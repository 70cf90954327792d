"""Objects, arrays, a window and an error, through mpi4py on two ranks."""

from array import array

from mpi4py import MPI  # type: ignore

world = MPI.COMM_WORLD
other = 1 - world.rank
assert MPI.Get_library_version().startswith("Dunlin")
assert world.sendrecv({"from": world.rank}, dest=other) == {"from": other}

numbers = array("d", [world.rank + 1] * 100_000)
world.Allreduce(MPI.IN_PLACE, numbers)
assert set(numbers) == {3}

window = MPI.Win.Allocate(4, comm=world)
window.Fence()
window.Put(array("i", [world.rank + 10]), other)
window.Fence()
assert memoryview(window.tomemory()).cast("i")[0] == other + 10
window.Free()

try:
    world.Send(numbers, dest=2)
except MPI.Exception as error:
    if world.rank == 0 and error.Get_error_class() == MPI.ERR_RANK:
        print("passed")
