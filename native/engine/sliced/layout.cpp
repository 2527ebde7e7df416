// Builds the tables of one stage of the sliced engine.
#include <algorithm>
#include <limits>

#include "engine/sliced/tables.h"
#include "forest/precision.h"

namespace treeop {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void sort_distinct(std::vector<double>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

uint16_t position(const std::vector<double>& sorted, double value) {
  return static_cast<uint16_t>(std::lower_bound(sorted.begin(), sorted.end(), value) -
                               sorted.begin());
}

template <class Value>
uint32_t store_search_tree(const std::vector<double>& sorted, unsigned levels,
                           AlignedVector<Value>& pool) {
  const uint32_t first = size_of(pool);
  // Lookups load whole vectors, so even a tiny tree is followed by readable entries.
  pool.resize(first + std::max<size_t>(size_t{1} << levels, 32));
  for (unsigned level = 0; level < levels; ++level) {
    for (size_t turns = 0; turns < size_t{1} << level; ++turns) {
      size_t index = (size_t{1} << (levels - 1 - level)) - 1;
      for (unsigned turn = 0; turn < level; ++turn) {
        index += ((turns >> turn) & 1) << (levels - 1 - turn);
      }
      pool[first + (size_t{1} << level) + turns] =
          static_cast<Value>(index < sorted.size() ? sorted[index] : kInfinity);
    }
  }
  return first;
}

class StageWriter {
 public:
  StageWriter(const Blueprint& blueprint, const std::vector<bool>& has_records,
              std::vector<uint16_t>& mask_of, SlicedPlan& plan)
      : blueprint_(blueprint),
        forest_(blueprint.forest),
        distinct_(blueprint.conditions.distinct),
        has_records_(has_records),
        mask_of_(mask_of),
        plan_(plan) {}

  void run(const std::vector<uint32_t>& used, Stage& stage) {
    stage.columns.first = size_of(plan_.columns);
    plan_.most_masks = std::max(plan_.most_masks, masks_);
    for (auto first = used.begin(); first != used.end();) {
      const auto last = std::find_if(first, used.end(), [&](uint32_t condition) {
        return distinct_[condition].feature != distinct_[*first].feature;
      });
      store_column({first, last});
      first = last;
    }
    stage.columns.last = size_of(plan_.columns);
    for (uint32_t chunk = stage.chunks.first; chunk < stage.chunks.last; ++chunk) {
      const Range shapes = blueprint_.weights.chunks[chunk].shapes;
      for (uint32_t shape = shapes.first; shape < shapes.last; ++shape) {
        plan_.shapes[shape] = common_shape({shape, shape + 1});
        plan_.steps.resize(plan_.steps.size() + plan_.shapes[shape].steps(), kEmptyMask);
        store_steps(shape, plan_.shapes[shape], 0, 1, 1);
      }
      store_together(shapes, plan_.chunks[chunk]);
    }
  }

 private:
  void store_column(const std::vector<uint32_t>& used) {
    std::vector<double> thresholds;
    std::vector<double> members;
    for (const uint32_t index : used) {
      if (distinct_[index].set == kNoSet) {
        thresholds.push_back(distinct_[index].threshold);
      } else if (!has_records_[index]) {
        const auto set = forest_.sets[distinct_[index].set];
        members.insert(members.end(), set.begin(), set.end());
      }
    }
    sort_distinct(members);
    // With a threshold on a member and one just below, no other value has the member's rank.
    for (const double member : members) {
      thresholds.push_back(member);
      if (member > -kInfinity) thresholds.push_back(Precision(forest_.input).below(member));
    }
    sort_distinct(thresholds);

    SlicedColumn& column = plan_.columns.emplace_back();
    column.feature = distinct_[used.front()].feature;
    column.thresholds = size_of(thresholds);
    column.levels = bits_for(thresholds.size() + 1);
    column.search_tree = store_search_tree(thresholds, column.levels, plan_.float_trees);
    if (forest_.input == Element::kDouble)
      store_search_tree(thresholds, column.levels, plan_.double_trees);
    const size_t first_mask = masks_;
    masks_ += thresholds.size();
    store_cuts(used, thresholds, first_mask, column);
    column.members.first = size_of(plan_.ranks);
    for (const double member : members) plan_.ranks.push_back(position(thresholds, member));
    column.members.last = size_of(plan_.ranks);
    if (has_records_[used.back()]) {
      store_records(used, column);
    } else {
      store_unions(used, members, column);
    }
    plan_.most_members = std::max(plan_.most_members, members.size());
    plan_.most_masks =
        std::max({plan_.most_masks, masks_, first_mask + (size_t{1} << column.levels) + 8});
  }

  void store_cuts(const std::vector<uint32_t>& used, const std::vector<double>& thresholds,
                  size_t first_mask, SlicedColumn& column) {
    column.nan_copies.first = size_of(plan_.nan_copies);
    column.nan_patches.first = size_of(plan_.ranks);
    size_t last_rank = 0;
    for (const uint32_t index : used) {
      const Condition& condition = distinct_[index];
      if (condition.set != kNoSet) break;
      const auto rank = static_cast<uint16_t>(position(thresholds, condition.threshold) + 1);
      mask_of_[index] = static_cast<uint16_t>(first_mask + rank - 1);
      if (rank == last_rank) {  // Its twin, which sends NaN left, came just before.
        plan_.nan_copies.push_back({mask_of_[index], static_cast<uint16_t>(masks_)});
        mask_of_[index] = static_cast<uint16_t>(masks_++);
      } else if (condition.nan_goes_right != 0) {
        plan_.ranks.push_back(rank);
      }
      last_rank = rank;
    }
    column.nan_copies.last = size_of(plan_.nan_copies);
    column.nan_patches.last = size_of(plan_.ranks);
  }

  void store_unions(const std::vector<uint32_t>& used, const std::vector<double>& members,
                    SlicedColumn& column) {
    column.sets.first = size_of(plan_.sets);
    for (const uint32_t index : used) {
      const Condition& condition = distinct_[index];
      if (condition.set == kNoSet) continue;
      const uint32_t first = size_of(plan_.set_members);
      for (const double member : forest_.sets[condition.set]) {
        plan_.set_members.push_back(position(members, member));
      }
      plan_.sets.push_back({{first, size_of(plan_.set_members)}, condition.nan_goes_right != 0});
      mask_of_[index] = static_cast<uint16_t>(masks_++);
    }
    column.sets.last = size_of(plan_.sets);
  }

  void store_records(const std::vector<uint32_t>& used, SlicedColumn& column) {
    std::vector<Condition> own;
    for (const uint32_t index : used) {
      if (distinct_[index].set == kNoSet) continue;
      own.push_back(distinct_[index]);
      mask_of_[index] = static_cast<uint16_t>(masks_++);
    }
    column.records.first = size_of(plan_.records);
    SetRecords::append(forest_.sets, {own.data(), own.data() + own.size()}, plan_.records);
    column.records.last = size_of(plan_.records);
  }

  // A smaller tree is padded with empty masks, which keep every row from the codes that it lacks.
  [[nodiscard]] SlicedShape common_shape(Range shapes) const {
    SlicedShape common{size_of(plan_.steps), 0, 0, SlicedShape::kOblivious};
    for (uint32_t index = shapes.first; index < shapes.last; ++index) {
      const Shape& shape = blueprint_.shapes[index];
      common.codes = std::max(common.codes, static_cast<uint16_t>(shape.codes));
      if (shape.form == Form::kRagged) common.layout = SlicedShape::kRagged;
      if (common.layout == SlicedShape::kOblivious &&
          !blueprint_.conditions.is_oblivious(index, shape.codes)) {
        common.layout = SlicedShape::kComplete;
      }
    }
    common.bits = static_cast<uint8_t>(bits_for(common.codes));
    return common;
  }

  void store_together(Range shapes, SlicedShape& common) {
    common = common_shape(shapes);
    plan_.steps.resize(plan_.steps.size() + kChunkShapes * common.steps(), kEmptyMask);
    for (uint32_t tree = 0; tree < shapes.size(); ++tree) {
      store_steps(shapes.first + tree, common, offset_of_tree(tree, common.steps()),
                  SlicedShape::kLine, SlicedShape::kCodeScale);
    }
  }

  void store_steps(uint32_t shape, SlicedShape sliced, size_t offset, size_t line,
                   size_t code_scale) {
    const auto step = [&](size_t index) -> uint16_t& {
      return plan_.steps[sliced.first_step + offset + index * line];
    };
    for (const auto [condition, low, middle, high] : blueprint_.conditions.uses[shape]) {
      if (sliced.layout == SlicedShape::kRagged) {
        step(2 * size_t{middle}) = mask_of_[condition];
        step(2 * size_t{middle} + 1) = static_cast<uint16_t>(low * code_scale);
      } else if (sliced.layout == SlicedShape::kOblivious) {
        step(bits_for(high - middle)) = mask_of_[condition];
      } else {
        step((sliced.codes + low) / (high - low)) = mask_of_[condition];
      }
    }
  }

  const Blueprint& blueprint_;
  const Forest& forest_;
  const std::vector<Condition>& distinct_;
  const std::vector<bool>& has_records_;
  std::vector<uint16_t>& mask_of_;
  SlicedPlan& plan_;
  size_t masks_ = kEmptyMask + 1;
};

}  // namespace

void store_stage(const Blueprint& blueprint, const std::vector<uint32_t>& used,
                 const std::vector<bool>& has_records, std::vector<uint16_t>& mask_of, Stage& stage,
                 SlicedPlan& plan) {
  StageWriter(blueprint, has_records, mask_of, plan).run(used, stage);
}

}  // namespace treeop
