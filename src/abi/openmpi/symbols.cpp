// The variables and predefined callbacks that programs built against Open MPI's header import.
#include <mpi.h>

#include "abi/encoding/assembly.hpp"
#include "abi/openmpi/sentinels.hpp"
#include "generated/openmpi_objects.inc"

DUNLIN_OBJECT(mpi_fortran_bottom_, 4);
DUNLIN_OBJECT(mpi_fortran_in_place_, 4);
DUNLIN_OBJECT(mpi_fortran_errcodes_ignore_, 4);
DUNLIN_OBJECT(mpi_fortran_unweighted_, 4);
DUNLIN_OBJECT(mpi_fortran_weights_empty_, 4);
DUNLIN_OBJECT(mpi_fortran_argv_null_, 1);
DUNLIN_OBJECT(mpi_fortran_argvs_null_, 1);
DUNLIN_OBJECT(mpi_fortran_status_ignore_, 24);
DUNLIN_OBJECT(mpi_fortran_statuses_ignore_, 24);

extern "C" {

MPI_Fint* MPI_F_STATUS_IGNORE = &mpi_fortran_status_ignore_.MPI_SOURCE;
MPI_Fint* MPI_F_STATUSES_IGNORE = &mpi_fortran_statuses_ignore_.MPI_SOURCE;
MPI_F08_status* MPI_F08_STATUS_IGNORE = &mpi_fortran_status_ignore_;
MPI_F08_status* MPI_F08_STATUSES_IGNORE = &mpi_fortran_statuses_ignore_;

// NOLINTBEGIN(readability-named-parameter)
int OMPI_C_MPI_DUP_FN(MPI_Comm, int, void*, void* attribute_val_in, void* attribute_val_out,
                      int* flag) {
  *static_cast<void**>(attribute_val_out) = attribute_val_in;
  *flag = 1;
  return MPI_SUCCESS;
}

int OMPI_C_MPI_NULL_COPY_FN(MPI_Comm, int, void*, void*, void*, int* flag) {
  *flag = 0;
  return MPI_SUCCESS;
}

int OMPI_C_MPI_NULL_DELETE_FN(MPI_Comm, int, void*, void*) { return MPI_SUCCESS; }
// NOLINTEND(readability-named-parameter)
}

#define DUNLIN_ATTRIBUTE_CALLBACKS(KIND)                                   \
  DUNLIN_ALIAS(OMPI_C_MPI_##KIND##_DUP_FN, OMPI_C_MPI_DUP_FN);             \
  DUNLIN_ALIAS(OMPI_C_MPI_##KIND##_NULL_COPY_FN, OMPI_C_MPI_NULL_COPY_FN); \
  DUNLIN_ALIAS(OMPI_C_MPI_##KIND##_NULL_DELETE_FN, OMPI_C_MPI_NULL_DELETE_FN)
DUNLIN_ATTRIBUTE_CALLBACKS(COMM);
DUNLIN_ATTRIBUTE_CALLBACKS(TYPE);
DUNLIN_ATTRIBUTE_CALLBACKS(WIN);
