#include "abi/fortran/mpich/conventions.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace dunlin::fortran {
namespace {

struct CommonBlock {
  template <class Block>
  constexpr CommonBlock(Block& block, std::array<const void*, 3> renamed)
      : start(&block), size(sizeof block), renamed_starts(renamed) {}

  void* start;
  std::size_t size;
  std::array<const void*, 3> renamed_starts;  // null where the program has no such symbol
};

const std::array<CommonBlock, 6> common_blocks{{
    {mpipriv1_, {&mpipriv1, &mpipriv1__, &MPIPRIV1}},
    {mpipriv2_, {&mpipriv2, &mpipriv2__, &MPIPRIV2}},
    {mpiprivc_, {&mpiprivc, &mpiprivc__, &MPIPRIVC}},
    {mpifcmb5_, {&mpifcmb5, &mpifcmb5__, &MPIFCMB5}},
    {mpifcmb9_, {&mpifcmb9, &mpifcmb9__, &MPIFCMB9}},
    {mpifcmba_, {&mpifcmba, &mpifcmba__, &MPIFCMBA}},
}};

}  // namespace

const bool has_renamed_blocks = std::ranges::any_of(common_blocks, [](const CommonBlock& block) {
  return block.renamed_starts != std::array<const void*, 3>{};
});

void* map_renamed_block_address(const void* address) {
  for (const CommonBlock& block : common_blocks) {
    for (const void* start : block.renamed_starts) {
      const auto offset =
          std::bit_cast<std::uintptr_t>(address) - std::bit_cast<std::uintptr_t>(start);
      if (start && offset < block.size) return static_cast<char*>(block.start) + offset;
    }
  }
  return const_cast<void*>(address);
}

MPI_Status* convert_status(const MPI_Status* status) {
  status = normalize_address(status);
  const bool is_ignored =
      status == &mpipriv1_.status_ignore || status == &mpipriv2_.statuses_ignore ||
      status == &MPIR_F08_MPI_STATUS_IGNORE_OBJ || status == &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
  return is_ignored ? MPI_STATUS_IGNORE : const_cast<MPI_Status*>(status);
}

int* convert_weights(const int* weights) {
  weights = normalize_address(weights);
  if (weights == &mpifcmb5_ || weights == &__mpi_f08_link_constants_MOD_mpi_unweighted) {
    return MPI_UNWEIGHTED;
  }
  if (weights == &mpifcmb9_ || weights == &__mpi_f08_link_constants_MOD_mpi_weights_empty) {
    return MPI_WEIGHTS_EMPTY;
  }
  return const_cast<int*>(weights);
}

int* convert_errcodes(int* codes) {
  codes = normalize_address(codes);
  const bool is_ignored = codes == &mpipriv2_.errcodes_ignore ||
                          codes == &__mpi_f08_link_constants_MOD_mpi_errcodes_ignore;
  return is_ignored ? MPI_ERRCODES_IGNORE : codes;
}

bool is_argv_null(const char* argv) {
  argv = normalize_address(argv);
  return argv == &mpiprivc_.argv_null || argv == &mpiprivc_.argvs_null ||
         argv == &__mpi_f08_link_constants_MOD_mpi_argv_null ||
         argv == &__mpi_f08_link_constants_MOD_mpi_argvs_null;
}

}  // namespace dunlin::fortran
