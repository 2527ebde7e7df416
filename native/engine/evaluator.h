// A forest made ready to run, and the work on one block of rows. schedule.h shares that work out.
#pragma once

#include <atomic>
#include <cstdint>

#include "engine/plan/plan.h"

namespace treeop {

// One thread's working memory. It grows to fit the largest model met, whatever the batch size.
struct Workspace {
  AlignedVector<SlicedScratch> sliced;
  AlignedVector<Mask> masks;
  AlignedVector<double> sums;

  // Which masks `masks` holds. The scheduler clears this when the input changes.
  const Stage* masked_stage = nullptr;
  size_t masked_row = 0;
};

class Evaluator {
 public:
  Evaluator(const Forest& forest, Options options)
      : isa_(*options.isa),
        columns_(forest.columns),
        scoring_(forest.scoring),
        plan_(make_plan(forest, options)) {}

  // Fills the slots of some segments.
  void add_up(Range segments, const Rows& rows, Starts starts, Sums sums,
              Workspace& workspace) const;
  // Needs every segment added up.
  void write(const Rows& rows, Sums sums, const Output& output) const {
    if (output.sums != nullptr) return output.sums->write(rows.first, rows.count, sums);
    isa_for(rows).write_scores(scoring_, plan_.weights, sums, rows.first, rows.count, output);
  }

  [[nodiscard]] size_t columns() const { return columns_; }
  [[nodiscard]] const Scoring& scoring() const { return scoring_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] size_t segments() const { return plan_.weights.segments.size(); }
  // The sliced engine writes whole words of rows, so it needs a longer stride.
  [[nodiscard]] size_t stride_for(size_t rows) const;

  [[nodiscard]] const char* isa_name() const { return isa_.name; }
  [[nodiscard]] bool has_used(Engine engine) const { return (engines_used_ & bit_of(engine)) != 0; }

 private:
  void slice(const Stage& stage, Range chunks, const Rows& rows, Sums sums,
             Workspace& workspace) const;
  void add_row_by_row(Range chunks, const Rows& rows, Sums sums) const;
  void walk(Range chunks, const Rows& rows, Sums sums) const;
  [[nodiscard]] size_t bytes_of(Range chunks) const;
  [[nodiscard]] bool repays_fetching(Range chunks, size_t rows) const;
  void fetch(Range chunks) const;
  [[nodiscard]] Foresight foresee(Range chunks, size_t rows) const;
  // Waking the wide vector units takes longer than a few sums do.
  [[nodiscard]] const InstructionSet& isa_for(const Rows& rows) const {
    return rows.count * scoring_.outputs() < 32 && scoring_.outputs() < 4 ? portable::kRoutines
                                                                          : isa_;
  }
  void note_use(Engine engine) const;
  static uint8_t bit_of(Engine engine) {
    return static_cast<uint8_t>(1U << static_cast<unsigned>(engine));
  }

  const InstructionSet& isa_;
  size_t columns_;
  Scoring scoring_;
  Plan plan_;
  mutable std::atomic<uint8_t> engines_used_{0};
};

}  // namespace treeop
