// Usage: mpiexec -n RANKS limits FAMILY:BYTES...
// Prints the microseconds of each point through MPI and by the fastest method without it. All ranks
// must be on one host. If MPI places them on different nodes, the method is a TCP socket.

#include <memory>
#include <print>

#include "families.hpp"

namespace limits {
namespace {

constexpr int round_count = 9;
constexpr double min_trial_seconds = 0.002;

struct Variant {
  std::string name;
  std::function<void()> run_operation;
  std::vector<double> times{};
};

double time_operations(Workload& workload, const Variant& variant, long count) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start_time = MPI_Wtime();
  for (long i = 0; i < count; ++i) {
    workload.begin_iteration();
    variant.run_operation();
  }
  double seconds = MPI_Wtime() - start_time;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

double compute_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

bool is_single_node() {
  MPI_Comm node = MPI_COMM_NULL;
  int node_size = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &node_size);
  MPI_Comm_free(&node);
  return node_size == rank_count;
}

// The first is MPI.
std::vector<Variant> make_variants(const Methods& methods, long size) {
  std::vector<Variant> variants{{"MPI", methods.mpi}};
  if (!is_single_node()) {
    check_result(methods.tcp && rank_count == 2, "finding a TCP method for two ranks");
    variants.push_back({"TCP", [&, socket = std::make_shared<Socket>()] { methods.tcp(*socket); }});
    return variants;
  }
  for (const long kibibytes : {4, 16, 64, 256}) {
    const long block_size = std::min((size + 3) / 4 * 4, kibibytes << 7);
    const auto rings = std::make_shared<SharedRings>(block_size, methods.block_count,
                                                     std::max(16 * kibibytes, 256L) << 10);
    variants.push_back(
        {std::format("ring, {} KiB fragments", kibibytes), [&, rings] { methods.ring(*rings); }});
    if (block_size >= size) break;
  }
  if (methods.cma && size >= 1024) {
    variants.push_back(
        {"CMA", [&, rings = std::make_shared<SharedRings>(1, 1, 4096)] { methods.cma(*rings); }});
  }
  return variants;
}

// The variants alternate, and are compared within each round, since the machine's speed drifts.
void measure_point(const std::string& point) {
  const auto family = families.find(point.substr(0, point.find(':')));
  const long size = std::strtol(point.c_str() + point.find(':') + 1, nullptr, 10) / 8;
  check_result(family != families.end() && size > 0 && rank_count >= 2 &&
                   (rank_count == 2 || !family->second.needs_two_ranks),
               ("finding the point " + point + " for this rank count").c_str());
  Workload workload(size);
  const Methods methods = (workload.*family->second.make_methods)();
  std::vector<Variant> variants = make_variants(methods, size);
  long count = 2L * rank_count;
  for (int pass = 0; pass < 3; ++pass) {
    while (time_operations(workload, variants.front(), count) < min_trial_seconds) count *= 2;
  }
  for (int round = 0; round < round_count; ++round) {
    for (Variant& variant : variants) {
      time_operations(workload, variant, count / 2);
      variant.times.push_back(time_operations(workload, variant, count) * 1e6 /
                              static_cast<double>(count));
    }
  }
  const auto compute_ratio = [&](const Variant& variant) {
    return compute_median(
        std::views::zip_transform(std::divides(), variants.front().times, variant.times) |
        std::ranges::to<std::vector>());
  };
  const Variant& best =
      *std::ranges::max_element(variants | std::views::drop(1), {}, compute_ratio);
  if (rank != 0) return;
  std::println("{:<22} MPI {:10.3f}  without {:10.3f}  ratio {:5.2f}  {}", point,
               compute_median(variants.front().times), compute_median(best.times),
               compute_ratio(best), best.name);
}

}  // namespace
}  // namespace limits

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &limits::rank);
  MPI_Comm_size(MPI_COMM_WORLD, &limits::rank_count);
  for (const char* point : std::span(argv, argc).subspan(1)) limits::measure_point(point);
  return MPI_Finalize();
}
