#include "forest/categories.h"

#include <algorithm>

namespace treeop {
namespace {

// Has 1 for each member, and a last 0. Empty unless all are whole numbers below `room`.
std::vector<uint32_t> mark_members(const Lists<double>& sets, Lists<Condition>::Span conditions,
                                   size_t room) {
  std::vector<uint32_t> marks(1);
  for (const Condition& condition : conditions) {
    for (const double member : sets[condition.set]) {
      const uint32_t whole = low_bits(member);
      if (whole != member || whole >= room) return {};
      if (whole + 2 > marks.size()) marks.resize(whole + 2);
      marks[whole] = 1;
    }
  }
  return marks;
}

}  // namespace

Categories::Categories(const Lists<double>& sets, Lists<Condition>::Span conditions) {
  constexpr size_t kMostPlaces = size_t{1} << 24;
  size_t members = 0;
  for (const Condition& condition : conditions) members += sets[condition.set].size();
  places_ = mark_members(sets, conditions, std::min(16 * members + 256, kMostPlaces));
  if (places_.empty()) {
    for (const Condition& condition : conditions) {
      members_.insert(members_.end(), sets[condition.set].begin(), sets[condition.set].end());
    }
    std::sort(members_.begin(), members_.end());
    members_.erase(std::unique(members_.begin(), members_.end()), members_.end());
    size_ = members_.size();
  } else {
    size_ = static_cast<size_t>(std::count(places_.begin(), places_.end(), 1U));
    uint32_t next = 0;
    for (uint32_t& place : places_) place = place != 0 ? next++ : static_cast<uint32_t>(size_);
  }
  shrink(places_, members_);
}

}  // namespace treeop
