// MPI_Dims_create.
#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "comm/topology.hpp"

namespace dunlin {
namespace {

// Branch-and-bound search for the non-increasing sequence of divisors with a given product whose
// first and last factors are closest. Ties go to the largest sequence, compared from the last
// factor backward. Each level tries only divisors that are at least the root of the remaining
// product.
class FactorSearch {
 public:
  FactorSearch(int product, std::size_t count) : candidate_(count, 1) {
    for (int divisor = 1; divisor <= product / divisor; ++divisor) {
      if (product % divisor != 0) continue;
      divisors_.push_back(divisor);
      if (divisor != product / divisor) divisors_.push_back(product / divisor);
    }
    std::ranges::sort(divisors_);
    extend_candidate(0, product);
  }

  const std::vector<int>& get_best_factors() const { return best_; }

 private:
  // Whether `factor` to the power of `exponent` is at least `target`.
  static bool is_power_at_least(std::int64_t factor, std::size_t exponent, int target) {
    std::int64_t power = 1;
    for (; exponent > 0 && power < target && factor > 1; --exponent) power *= factor;
    return power >= target;
  }

  // NOLINTNEXTLINE(misc-no-recursion): 31 levels at most, since each halves `remaining_product`
  void extend_candidate(std::size_t index, int remaining_product) {
    if (remaining_product == 1) {
      std::fill(candidate_.begin() + static_cast<std::ptrdiff_t>(index), candidate_.end(), 1);
      const bool is_better = best_.empty() || candidate_.back() > get_min_last_factor() ||
                             (candidate_.back() == get_min_last_factor() &&
                              std::ranges::lexicographical_compare(
                                  std::views::reverse(best_), std::views::reverse(candidate_)));
      if (is_better) best_ = candidate_;
      return;
    }
    const std::size_t remaining_factor_count = candidate_.size() - index;
    for (const int factor : divisors_) {
      if (factor > remaining_product || (index > 0 && factor > candidate_[index - 1])) break;
      if (remaining_product % factor != 0 ||
          !is_power_at_least(factor, remaining_factor_count, remaining_product)) {
        continue;
      }
      candidate_[index] = factor;
      if (is_power_at_least(get_min_last_factor(), remaining_factor_count - 1,
                            remaining_product / factor + 1)) {
        break;
      }
      extend_candidate(index + 1, remaining_product / factor);
    }
  }

  // The last factor at which the spread of `candidate_` would equal that of `best_`.
  int get_min_last_factor() const {
    return best_.empty() ? 1 : best_.back() + (candidate_.front() - best_.front());
  }

  std::vector<int> divisors_;
  std::vector<int> candidate_;
  std::vector<int> best_;
};

}  // namespace

void balance_dims(int node_count, std::span<int> dims) {
  if (node_count < 1) fail(ErrorClass::arg, "nnodes is {}, expected at least 1", node_count);
  int remaining_product = node_count;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] < 0) fail(ErrorClass::dims, "dims[{}] is {}, expected at least 0", i, dims[i]);
    if (dims[i] > 0 && remaining_product % dims[i] != 0) {
      fail(ErrorClass::dims, "nnodes is {}, which is not a multiple of the product of dims",
           node_count);
    }
    remaining_product /= std::max(dims[i], 1);
  }
  const std::size_t unset_count = std::count(dims.begin(), dims.end(), 0);
  if (unset_count == 0) {
    if (remaining_product == 1) return;
    fail(ErrorClass::dims, "nnodes is {}, but the product of dims is {}", node_count,
         node_count / remaining_product);
  }
  const FactorSearch search(remaining_product, unset_count);
  auto factor = search.get_best_factors().begin();
  for (int& dim : dims) {
    if (dim == 0) dim = *factor++;
  }
}

}  // namespace dunlin
