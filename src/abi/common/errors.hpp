// Routes an exception thrown below an entry point to an MPI error handler.
#pragma once

#include "abi/common/error_codes.hpp"
#include "abi/common/handles.hpp"

namespace dunlin::abi {

// Throws unless MPI is initialized or a session is open.
void check_initialized();

// Call these from a catch block. They invoke the error handler of `handle`, or else
// MPI_COMM_SELF's, and return the error code. If T is Errhandler, `handle` itself is invoked.
template <class T>
[[gnu::cold]] int raise_error(Handle<T> handle);
[[gnu::cold]] int raise_error();

// Maps the current exception to an MPI_T error class. MPI_T invokes no error handler.
[[gnu::cold]] int get_tool_error_code();

// Implements MPI_{Comm,File,Session,Win}_call_errhandler.
template <class T>
void call_errhandler(Handle<T> handle, int code);

}  // namespace dunlin::abi
