// The variables that programs built against MPICH's header import.
#include <mpi.h>

namespace {

// Only their addresses matter.
int unweighted;
int weights_empty;
int all_handles;

}  // namespace

extern "C" {

int* const MPI_UNWEIGHTED = &unweighted;
int* const MPI_WEIGHTS_EMPTY = &weights_empty;
MPIR_T_pvar_handle_s* const MPI_T_PVAR_ALL_HANDLES =
    reinterpret_cast<MPIR_T_pvar_handle_s*>(&all_handles);

[[gnu::visibility("default")]] MPI_F08_status MPIR_F08_MPI_STATUS_IGNORE_OBJ;
[[gnu::visibility("default")]] MPI_F08_status MPIR_F08_MPI_STATUSES_IGNORE_OBJ[1];
MPI_F08_status* MPI_F08_STATUS_IGNORE = &MPIR_F08_MPI_STATUS_IGNORE_OBJ;
MPI_F08_status* MPI_F08_STATUSES_IGNORE = MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

// The Fortran library sets these when it is loaded.
MPI_Fint* MPI_F_STATUS_IGNORE = nullptr;
MPI_Fint* MPI_F_STATUSES_IGNORE = nullptr;

int MPIR_Dup_fn(MPI_Comm /*oldcomm*/, int /*keyval*/, void* /*extra_state*/, void* attribute_val_in,
                void* attribute_val_out, int* flag) {
  *static_cast<void**>(attribute_val_out) = attribute_val_in;
  *flag = 1;
  return MPI_SUCCESS;
}
}
