#include "comm/hint_agreement.hpp"

#include <algorithm>
#include <span>

#include "base/counters.hpp"
#include "base/hash.hpp"
#include "coll/agree.hpp"
#include "comm/comm.hpp"
#include "engine/request/task_request.hpp"

namespace dunlin {
namespace {

Counter hint_reductions("hint_reductions", "Reductions in which ranks agreed on hints.");

bool needs_agreement(const Hint& hint, Hint::Target target) {
  return hint.target == target && hint.agreement != Hint::Agreement::local;
}

}  // namespace

HintAgreement::HintAgreement(Hints current, const Info* info, Hints::Phase phase)
    : proposed_(std::move(current)) {
  // A creation-only hint that is set later has no effect, but must still be equal on all ranks.
  Hints requested = proposed_;
  requested.apply_info(info, Hints::Phase::creation);
  proposed_.update_from_info(info, phase);
  for (const Hint& hint : get_all_hints()) {
    if (!needs_agreement(hint, proposed_.target_)) continue;
    const Hints& source = hint.agreement == Hint::Agreement::equal ? requested : proposed_;
    const std::uint64_t value_hash = hash_text(source.get_value(hint).text);
    words_.insert(words_.end(), {value_hash, ~value_hash});
  }
  words_.resize(words_.size() + context_id_word_count);
}

void HintAgreement::clear_contribution() { std::ranges::fill(words_, 0); }

Task HintAgreement::start_reduction(coll::Team& team) {
  hint_reductions.add();
  if (team.get_rank() == 0) propose_context_id(std::span(words_).last<context_id_word_count>());
  return coll::agree(team, words_);
}

Hints HintAgreement::get_hints() const {
  Hints agreed = proposed_;
  const std::uint64_t* hashes = words_.data();
  for (const Hint& hint : get_all_hints()) {
    if (!needs_agreement(hint, proposed_.target_)) continue;
    const bool is_uniform = (hashes[0] & hashes[1]) == 0;
    hashes += 2;
    if (!is_uniform && hint.agreement == Hint::Agreement::equal) {
      fail(ErrorClass::not_same, "the hint {} differs between ranks, but must be the same on all",
           hint.key);
    }
    agreed.assign_value(hint, {proposed_.get_value(hint).text, is_uniform});
  }
  return agreed;
}

ContextId HintAgreement::get_context_id() const {
  return read_context_id(std::span(words_).last<context_id_word_count>());
}

Hints agree_on_hints(Comm& comm, Hints current, const Info* info, Hints::Phase phase) {
  if (phase == Hints::Phase::creation) {
    current.set(memory_kinds_key, get_memory_kinds(comm.get_session()));
  }
  HintAgreement agreement(std::move(current), info, phase);
  run_task(comm.get_vci(), agreement.start_reduction(comm.get_merged_team()));
  return agreement.get_hints();
}

}  // namespace dunlin
