#include "explain/shap.h"

#include <algorithm>
#include <atomic>

namespace treeop {
namespace {

constexpr double kCyclesAStep = 8;  // For one row, or for one vector of them.
constexpr size_t kPartsATarget = 32;
// A part's totals are cleared and written out, which must be little beside its steps.
constexpr size_t kFewestStepsAPart = 4096;
constexpr size_t kFewestStepsAPlayer = 64;
constexpr size_t kMostSharedTotals = size_t{1} << 21;

size_t steps_of(const Traversal& traversal) {
  return traversal.steps.size() * traversal.passes.size();
}

}  // namespace

struct Shap::Workspace {
  Workspace(const Traversals& traversals, size_t rows)
      : followers(traversals.slots),
        stack(traversals.slots * kPassPoints * Sweep::width_for(rows)) {}

  std::vector<uint64_t> followers;
  AlignedVector<double> stack;
  std::vector<uint64_t> answers;
  AlignedVector<double> totals;
};

Shap::Shap(const ShapModel& model, const InstructionSet& isa,
           std::vector<uint32_t>&& condition_of_node)
    : routines_(explain_routines(isa)),
      players_(model),
      conditions_(model, condition_of_node),
      traversals_(model, players_, condition_of_node) {
  cut_parts();
}

void Shap::cut_parts() {
  for (const Traversal& traversal : traversals_.traversals) steps_ += steps_of(traversal);
  const size_t enough = std::max({steps_ / (kPartsATarget * targets()), kFewestStepsAPart,
                                  kFewestStepsAPlayer * players_.credits()});
  size_t steps = 0;
  for (uint32_t index = 0; index < traversals_.traversals.size(); ++index) {
    const Traversal& traversal = traversals_.traversals[index];
    if (index == 0 || traversal.target != parts_.back().target || steps >= enough) {
      parts_.push_back({{index, index}, traversal.target});
      steps = 0;
    }
    ++parts_.back().traversals.last;
    steps += steps_of(traversal);
  }
}

void Shap::explain(const Rows& rows, double* contributions, const ThreadPool& pool) const {
  players_.check_columns(rows);
  const ExactSubnormals exact;
  const size_t blocks = ceil_div(rows.count, kWordRows);
  const double cycles =
      kCyclesAStep * static_cast<double>(steps_) * static_cast<double>(ceil_div(rows.count, 8));
  const auto tasks = static_cast<size_t>(std::clamp(cycles / kCyclesATask, 1.0, 1e9));
  const size_t workers = std::min(tasks, pool.most_threads());
  const size_t totals = parts_.size() * players_.count() * Sweep::width_for(rows.count);
  if (blocks < std::min(workers, parts_.size()) && totals <= kMostSharedTotals) {
    for (size_t block = 0; block < blocks; ++block) {
      explain_together(rows.slice(block * kWordRows, kWordRows), contributions, pool, workers);
    }
    return;
  }
  std::atomic<size_t> next{0};
  const auto claim_blocks = [&] {
    if (next >= blocks) return;
    Workspace workspace(traversals_, rows.count);
    for (size_t block = next++; block < blocks; block = next++) {
      explain_alone(rows.slice(block * kWordRows, kWordRows), contributions, workspace);
    }
  };
  if (std::min(workers, blocks) < 2) return claim_blocks();
  run_workers(pool, std::min(workers, blocks), claim_blocks);
}

void Shap::explain_alone(const Rows& block, double* contributions, Workspace& workspace) const {
  workspace.answers.resize(conditions_.count());
  conditions_.answer(block, workspace.answers.data());
  players_.write_base(traversals_.base, block, contributions);
  for (const Part& part : parts_) {
    workspace.totals.assign(players_.count() * Sweep::width_for(block.count), 0);
    sum_part(part, workspace.answers.data(), block.count, workspace.totals.data(), workspace);
    players_.add_totals(workspace.totals.data(), Sweep::width_for(block.count), part.target, block,
                        contributions);
  }
}

void Shap::explain_together(const Rows& block, double* contributions, const ThreadPool& pool,
                            size_t workers) const {
  std::vector<uint64_t> answers(conditions_.count());
  conditions_.answer(block, answers.data());
  const size_t stride = round_up(players_.count() * Sweep::width_for(block.count), kCacheLine / 8);
  AlignedVector<double> totals(parts_.size() * stride);
  std::atomic<size_t> next{0};
  run_workers(pool, std::min(workers, parts_.size()), [&] {
    if (next >= parts_.size()) return;
    Workspace workspace(traversals_, block.count);
    for (size_t part = next++; part < parts_.size(); part = next++) {
      sum_part(parts_[part], answers.data(), block.count, &totals[part * stride], workspace);
    }
  });
  players_.write_base(traversals_.base, block, contributions);
  for (size_t part = 0; part < parts_.size(); ++part) {
    players_.add_totals(&totals[part * stride], Sweep::width_for(block.count), parts_[part].target,
                        block, contributions);
  }
}

void Shap::sum_part(const Part& part, const uint64_t* answers, size_t rows, double* totals,
                    Workspace& workspace) const {
  for (uint32_t index = part.traversals.first; index < part.traversals.last; ++index) {
    const Traversal& traversal = traversals_.traversals[index];
    for (uint32_t pass = traversal.passes.first; pass < traversal.passes.last; ++pass) {
      routines_.sweep({traversals_.steps.data() + traversal.steps.first,
                       traversals_.steps.data() + traversal.steps.last, &traversals_.passes[pass],
                       &traversals_.values[traversal.first_value], answers, rows,
                       workspace.followers.data(), workspace.stack.data(), totals});
    }
  }
}

}  // namespace treeop
