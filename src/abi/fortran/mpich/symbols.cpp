// The variables and module procedures that Fortran programs built against MPICH import.
#include "abi/fortran/mpich/sections.hpp"

using dunlin::fortran::Descriptor;
using dunlin::fortran::store_ierror;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

// The module mpi defines the common blocks.
void* MPIR_F_MPI_BOTTOM = &mpipriv1_.bottom;
void* MPIR_F_MPI_IN_PLACE = &mpipriv1_.in_place;
void* MPIR_F_MPI_UNWEIGHTED = &mpifcmb5_;
void* MPIR_F_MPI_WEIGHTS_EMPTY = &mpifcmb9_;
void* MPIR_F_MPI_BUFFER_AUTOMATIC = &mpifcmba_;
void* MPI_F_ARGV_NULL = &mpiprivc_.argv_null;
void* MPI_F_ARGVS_NULL = &mpiprivc_.argvs_null;
int* MPI_F_ERRCODES_IGNORE = &mpipriv2_.errcodes_ignore;
int MPIR_F_NeedInit = 0;

[[gnu::constructor]] void mpirinitf_() {
  MPI_F_STATUS_IGNORE = reinterpret_cast<MPI_Fint*>(&mpipriv1_.status_ignore);
  MPI_F_STATUSES_IGNORE = reinterpret_cast<MPI_Fint*>(&mpipriv2_.statuses_ignore);
}

void mpi_sizeof_f08ts_(const Descriptor* x, int* size, int* ierror) {
  *size = static_cast<int>(x->element_size);
  store_ierror(ierror, MPI_SUCCESS);
}

int mpir_same_handle_(const int* a, const int* b) { return *a == *b ? 1 : 0; }
int mpir_other_handle_(const int* a, const int* b) { return *a != *b ? 1 : 0; }
}
#pragma GCC visibility pop

// MPICH compares handles in two modules, and with integers too.
#define DUNLIN_COMPARISON(kind, relation, target)                            \
  DUNLIN_ALIAS(__mpi_constants_MOD_##kind##relation, target);                \
  DUNLIN_ALIAS(__mpi_f08_types_MOD_mpi_##kind##_f08_##relation##_f, target); \
  DUNLIN_ALIAS(__mpi_f08_types_MOD_mpi_##kind##_f_##relation##_f08, target)
#define DUNLIN_COMPARISONS(kind)                  \
  DUNLIN_COMPARISON(kind, eq, mpir_same_handle_); \
  DUNLIN_COMPARISON(kind, neq, mpir_other_handle_)
DUNLIN_COMPARISONS(comm);
DUNLIN_COMPARISONS(datatype);
DUNLIN_COMPARISONS(errhandler);
DUNLIN_COMPARISONS(file);
DUNLIN_COMPARISONS(group);
DUNLIN_COMPARISONS(info);
DUNLIN_COMPARISONS(message);
DUNLIN_COMPARISONS(op);
DUNLIN_COMPARISONS(request);
DUNLIN_COMPARISONS(session);
DUNLIN_COMPARISONS(win);

// MPICH's MPI_Sizeof is a procedure for each type, under names that changed with MPICH 4.2.
#define DUNLIN_SIZEOF_ALIASES(name, target)                  \
  DUNLIN_ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##name, target); \
  DUNLIN_ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##name##v, target)
#define DUNLIN_SIZEOFS(f08_name, name, older_name, bytes)                 \
  DUNLIN_SIZEOF(__mpi_f08_types_MOD_mpi_sizeof_##f08_name, bytes)         \
  DUNLIN_SIZEOF_ALIASES(name, __mpi_f08_types_MOD_mpi_sizeof_##f08_name); \
  DUNLIN_SIZEOF_ALIASES(older_name, __mpi_f08_types_MOD_mpi_sizeof_##f08_name)
DUNLIN_SIZEOFS(character, ch1, ch, 1);
DUNLIN_SIZEOFS(logical, l4, l, 4);
DUNLIN_SIZEOFS(xint8, i1, i1, 1);
DUNLIN_SIZEOFS(xint16, i2, i2, 2);
DUNLIN_SIZEOFS(xint32, i4, i, 4);
DUNLIN_SIZEOFS(xint64, i8, i8, 8);
DUNLIN_SIZEOFS(xreal32, r4, r, 4);
DUNLIN_SIZEOFS(xreal64, r8, d, 8);
DUNLIN_SIZEOFS(xreal128, r16, r16, 16);
DUNLIN_SIZEOFS(xcomplex32, cx8, cx, 8);
DUNLIN_SIZEOFS(xcomplex64, cx16, cx16, 16);
DUNLIN_SIZEOFS(xcomplex128, cx32, cx32, 32);

// In MPICH these two are module procedures.
DUNLIN_EXPORT void __mpi_f08_types_MOD_mpi_status_f2f08(const MPI_Status* source,
                                                        MPI_Status* destination, int* ierror) {
  *destination = *source;
  store_ierror(ierror, MPI_SUCCESS);
}
DUNLIN_ALIAS(__mpi_f08_types_MOD_mpi_status_f082f, __mpi_f08_types_MOD_mpi_status_f2f08);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
