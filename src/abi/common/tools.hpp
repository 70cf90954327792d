// Converts MPI_T handles and callbacks between an ABI and the core.
#pragma once

#include "abi/common/arrays.hpp"
#include "datatype/datatype.hpp"
#include "tool/mpi_t/events.hpp"

namespace dunlin::abi {

template <class T>
mpit::Handle to_tool_handle(T handle) {
  if constexpr (std::is_same_v<T, MPI_T_pvar_handle>) {
    if (handle == MPI_T_PVAR_ALL_HANDLES) return mpit::Handle::all;
  }
  return static_cast<mpit::Handle>(reinterpret_cast<std::uintptr_t>(handle));
}

template <class T>
T from_tool_handle(mpit::Handle handle) {
  return reinterpret_cast<T>(static_cast<std::uintptr_t>(handle));
}

constexpr NamedConstant<mpit::Safety> safety_levels[] = {
    {MPI_T_CB_REQUIRE_NONE, mpit::Safety::none, "NONE"},
    {MPI_T_CB_REQUIRE_MPI_RESTRICTED, mpit::Safety::mpi_restricted, "MPI_RESTRICTED"},
    {MPI_T_CB_REQUIRE_THREAD_SAFE, mpit::Safety::thread_safe, "THREAD_SAFE"},
    {MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE, mpit::Safety::async_signal_safe, "ASYNC_SIGNAL_SAFE"}};

inline MPI_T_cb_safety safety_from_core(mpit::Safety safety) {
  return static_cast<MPI_T_cb_safety>(enumerator_from_core(safety_levels, safety));
}

inline mpit::EventCallback wrap_event_callback(MPI_T_event_cb_function* function, void* user_data) {
  if (!function) return {};
  return [=](mpit::Handle instance, mpit::Handle registration, mpit::Safety safety) {
    function(from_tool_handle<MPI_T_event_instance>(instance),
             from_tool_handle<MPI_T_event_registration>(registration), safety_from_core(safety),
             user_data);
  };
}

inline mpit::DroppedCallback wrap_dropped_callback(MPI_T_event_dropped_cb_function* function) {
  if (!function) return {};
  return [=](std::int64_t count, mpit::Handle registration, mpit::Safety safety, void* user_data) {
    function(count, from_tool_handle<MPI_T_event_registration>(registration), 0,
             safety_from_core(safety), user_data);
  };
}

inline mpit::FreeCallback wrap_free_callback(MPI_T_event_free_cb_function* function,
                                             void* user_data) {
  if (!function) return {};
  return [=](mpit::Handle registration, mpit::Safety safety) {
    function(from_tool_handle<MPI_T_event_registration>(registration), safety_from_core(safety),
             user_data);
  };
}

// `*count` is the arrays' capacity on input and the element count on output. Any pointer may be
// null.
inline void store_event_elements(const mpit::EventType& event, MPI_Datatype* types,
                                 MPI_Aint* displacements, int* count) {
  if (!count) return;
  const int capacity = std::exchange(*count, static_cast<int>(event.fields.size()));
  for (int i = 0; i < std::min(capacity, *count); ++i) {
    if (types) types[i] = MPI_INT64_T;
    if (displacements) displacements[i] = i * MPI_Aint{sizeof(std::int64_t)};
  }
}

}  // namespace dunlin::abi
