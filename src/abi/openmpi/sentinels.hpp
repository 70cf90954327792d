// The variables that Fortran programs pass as constants, and define as common blocks.
#pragma once

#include <mpi.h>

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {
extern int mpi_fortran_bottom_;
extern int mpi_fortran_in_place_;
extern int mpi_fortran_errcodes_ignore_;
extern int mpi_fortran_unweighted_;
extern int mpi_fortran_weights_empty_;
extern char mpi_fortran_argv_null_;
extern char mpi_fortran_argvs_null_;
extern MPI_F08_status mpi_fortran_status_ignore_;
extern MPI_F08_status mpi_fortran_statuses_ignore_;
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
