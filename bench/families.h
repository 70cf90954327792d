// The families of calls that calls.c times.
#pragma once

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

struct Family;

// Finds the family of a point, FAMILY:BYTES, and creates its resources. Returns null for an
// invalid point.
const struct Family* begin_point(const char* point);
void run_operations(const struct Family* family, long iteration_count);
void end_point(const struct Family* family);
