// A forest made ready to run, and the work on one block of rows. schedule.h shares that work out.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "engine/instruction_set.h"
#include "engine/walker.h"

namespace treeop {

struct Options {
  const InstructionSet* isa;
  Engine engine = Engine::kBest;
};

// The most sums that are held at once (16 MB), unless one row has more.
constexpr size_t kMostSums = size_t{1} << 21;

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
  Evaluator(const Forest& forest, Options options);

  // Fills the slots of some segments.
  void add_up(Range segments, const Rows& rows, Sums sums, Workspace& workspace) const;
  // Needs every segment added up.
  void write(const Rows& rows, Sums sums, const Output& output) const {
    isa_for(rows).write_scores(scoring_, weights_, sums, rows.first, rows.count, output);
  }

  [[nodiscard]] size_t columns() const { return columns_; }
  [[nodiscard]] const Scoring& scoring() const { return scoring_; }
  [[nodiscard]] size_t segments() const { return weights_.segments.size(); }
  [[nodiscard]] size_t slots() const { return std::max(weights_.slots, scoring_.outputs()); }
  // The sliced engine writes whole words of rows, so it needs a longer stride.
  [[nodiscard]] size_t stride_for(size_t rows) const;
  // How many rows are best done together.
  [[nodiscard]] size_t block_rows() const { return block_rows_; }
  [[nodiscard]] double estimated_cycles(size_t rows) const;
  [[nodiscard]] bool runs_on_lanes(size_t rows) const {
    return rows < fewest_sliced_rows_ && lanes_.chunks == weights_.chunks.size();
  }

  [[nodiscard]] const char* isa_name() const { return isa_.name; }
  // How many trees an engine takes in a large batch.
  [[nodiscard]] size_t trees_on(Engine engine) const {
    return trees_on_.at(static_cast<size_t>(engine));
  }
  [[nodiscard]] size_t table_bytes() const {
    return weights_.bytes() + walker_.bytes() + lanes_.bytes() + sliced_.bytes() +
           bytes_in(digits_.runs, digits_.bytes);
  }
  [[nodiscard]] bool has_used(Engine engine) const { return (engines_used_ & bit_of(engine)) != 0; }

 private:
  Evaluator(const Forest& forest, const Shapes& structure, Options options);
  Evaluator(const Forest& forest, const Shapes& structure, std::vector<Shape> shapes,
            Options options);

  void slice(const Stage& stage, Range chunks, const Rows& rows, Sums sums,
             Workspace& workspace) const;
  void add_row_by_row(Range chunks, const Rows& rows, Sums sums) const;
  void walk(Range chunks, const Rows& rows, Sums sums) const;
  // Waking the wide vector units takes longer than a few sums do.
  [[nodiscard]] const InstructionSet& isa_for(const Rows& rows) const {
    return rows.count * scoring_.outputs() < 32 && scoring_.outputs() < 4 ? kPortable : isa_;
  }
  void note_use(Engine engine) const;
  static uint8_t bit_of(Engine engine) {
    return static_cast<uint8_t>(1U << static_cast<unsigned>(engine));
  }

  const InstructionSet& isa_;
  size_t columns_;
  Scoring scoring_;
  Weights weights_;
  Walker walker_;
  LanesPlan lanes_;
  SlicedPlan sliced_;
  DigitPlan digits_;
  size_t block_rows_ = kBlockRows;
  size_t fewest_sliced_rows_ = SIZE_MAX;
  std::array<size_t, 3> trees_on_{};
  mutable std::atomic<uint8_t> engines_used_{0};
};

}  // namespace treeop
