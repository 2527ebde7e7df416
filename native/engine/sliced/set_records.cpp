#include "engine/sliced/set_records.h"

#include <utility>

namespace treeop {

void SetRecords::append(const Lists<double>& sets, Lists<Condition>::Span conditions,
                        std::vector<SetRecords>& groups) {
  constexpr size_t kMostBitsAMember = 128;
  size_t members = 0;
  for (const Condition& condition : conditions) members += sets[condition.set].size();
  Categories categories(sets, conditions);
  // Up to 128 sets always pass.
  if (categories.size() * conditions.size() <= kMostBitsAMember * members) {
    groups.push_back(SetRecords(sets, conditions, std::move(categories)));
    return;
  }
  const Condition* const middle = conditions.first + round_up(conditions.size() / 2, kWordRows);
  append(sets, {conditions.first, middle}, groups);
  append(sets, {middle, conditions.last}, groups);
}

SetRecords::SetRecords(const Lists<double>& sets, Lists<Condition>::Span conditions,
                       Categories categories)
    : categories_(std::move(categories)),
      sets_(conditions.size()),
      words_(ceil_div(sets_, kWordRows)),
      bits_((categories_.size() + 2) * words_) {
  // One word of every record at a time, side by side, or each member would miss the cache.
  std::vector<uint64_t> words(categories_.size() + 2);
  for (size_t set = 0; set < sets_; ++set) {
    const Condition& condition = conditions.first[set];
    const uint64_t bit = uint64_t{1} << (set % kWordRows);
    for (const double member : sets[condition.set]) words[categories_.find(member)] |= bit;
    if (condition.nan_goes_right != 0) words.back() |= bit;
    if (set + 1 != sets_ && (set + 1) % kWordRows != 0) continue;
    for (size_t record = 0; record < words.size(); ++record) {
      bits_[record * words_ + set / kWordRows] = std::exchange(words[record], 0);
    }
  }
}

}  // namespace treeop
