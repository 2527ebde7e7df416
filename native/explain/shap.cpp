#include "explain/shap.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"

namespace treeop {
namespace {

constexpr double kCyclesAStep = 8;  // For one row, or for one vector of them.
constexpr size_t kPartsATarget = 32;
// A part's totals are cleared and written out, which must be little beside its steps.
constexpr size_t kFewestStepsAPart = 4096;
constexpr size_t kFewestStepsAPlayer = 64;
constexpr size_t kMostSharedTotals = size_t{1} << 21;

size_t steps_of(const Tour& tour) { return tour.steps.size() * tour.passes.size(); }

}  // namespace

struct Shap::Workspace {
  Workspace(const Tours& tours, size_t rows)
      : followers(tours.slots), stack(tours.slots * kPassPoints * Sweep::width_for(rows)) {}

  std::vector<uint64_t> followers;
  AlignedVector<double> stack;
  std::vector<uint64_t> answers;
  AlignedVector<double> totals;
};

Shap::Shap(const Game& game, const InstructionSet& isa, std::vector<uint32_t>&& question_of_node)
    : routines_(explain_routines(isa)),
      questions_(game, question_of_node),
      tours_(game, question_of_node),
      columns_(game.columns + 1) {
  for (const size_t input : game.inputs) input_columns_ = std::max(input_columns_, input + 1);
  std::vector<double> credits_of_player(game.players.size());
  for (const auto& credit : game.credits) ++credits_of_player[credit.player];
  for (const auto& [player, column] : game.credits) {
    const uint32_t number = tours_.number_of_player[player];
    if (number != Tours::kIdle) credits_.push_back({number, column, 1 / credits_of_player[player]});
  }
  cut_parts();
}

void Shap::cut_parts() {
  for (const Tour& tour : tours_.tours) steps_ += steps_of(tour);
  const size_t enough = std::max({steps_ / (kPartsATarget * targets()), kFewestStepsAPart,
                                  kFewestStepsAPlayer * credits_.size()});
  size_t steps = 0;
  for (uint32_t index = 0; index < tours_.tours.size(); ++index) {
    const Tour& tour = tours_.tours[index];
    if (index == 0 || tour.target != parts_.back().target || steps >= enough) {
      parts_.push_back({{index, index}, tour.target});
      steps = 0;
    }
    ++parts_.back().tours.last;
    steps += steps_of(tour);
  }
}

void Shap::explain(const Rows& rows, double* contributions, const ThreadPool& pool) const {
  if (rows.columns < input_columns_) {
    refuse("the input has ", rows.columns, " columns, but the model needs at least ",
           input_columns_);
  }
  const ExactSubnormals exact;
  const size_t blocks = ceil_div(rows.count, kWordRows);
  const double cycles =
      kCyclesAStep * static_cast<double>(steps_) * static_cast<double>(ceil_div(rows.count, 8));
  const auto tasks = static_cast<size_t>(std::clamp(cycles / kCyclesATask, 1.0, 1e9));
  const size_t workers = std::min(tasks, pool.most_threads());
  const size_t totals = parts_.size() * tours_.players * Sweep::width_for(rows.count);
  if (blocks < std::min(workers, parts_.size()) && totals <= kMostSharedTotals) {
    for (size_t block = 0; block < blocks; ++block) {
      explain_together(rows.slice(block * kWordRows, kWordRows), contributions, pool, workers);
    }
    return;
  }
  std::atomic<size_t> next{0};
  const auto claim_blocks = [&] {
    if (next >= blocks) return;
    Workspace workspace(tours_, rows.count);
    for (size_t block = next++; block < blocks; block = next++) {
      explain_alone(rows.slice(block * kWordRows, kWordRows), contributions, workspace);
    }
  };
  if (std::min(workers, blocks) < 2) return claim_blocks();
  run_workers(pool, std::min(workers, blocks), claim_blocks);
}

void Shap::explain_alone(const Rows& block, double* contributions, Workspace& workspace) const {
  workspace.answers.resize(questions_.words());
  questions_.answer(block, workspace.answers.data());
  write_base(block, contributions);
  for (const Part& part : parts_) {
    workspace.totals.assign(tours_.players * Sweep::width_for(block.count), 0);
    sum_part(part, workspace.answers.data(), block.count, workspace.totals.data(), workspace);
    add_part(part, workspace.totals.data(), block, contributions);
  }
}

void Shap::explain_together(const Rows& block, double* contributions, const ThreadPool& pool,
                            size_t workers) const {
  std::vector<uint64_t> answers(questions_.words());
  questions_.answer(block, answers.data());
  const size_t stride = round_up(tours_.players * Sweep::width_for(block.count), kCacheLine / 8);
  AlignedVector<double> totals(parts_.size() * stride);
  std::atomic<size_t> next{0};
  run_workers(pool, std::min(workers, parts_.size()), [&] {
    if (next >= parts_.size()) return;
    Workspace workspace(tours_, block.count);
    for (size_t part = next++; part < parts_.size(); part = next++) {
      sum_part(parts_[part], answers.data(), block.count, &totals[part * stride], workspace);
    }
  });
  write_base(block, contributions);
  for (size_t part = 0; part < parts_.size(); ++part) {
    add_part(parts_[part], &totals[part * stride], block, contributions);
  }
}

void Shap::sum_part(const Part& part, const uint64_t* answers, size_t rows, double* totals,
                    Workspace& workspace) const {
  for (uint32_t index = part.tours.first; index < part.tours.last; ++index) {
    const Tour& tour = tours_.tours[index];
    for (uint32_t pass = tour.passes.first; pass < tour.passes.last; ++pass) {
      routines_.sweep({tours_.steps.data() + tour.steps.first,
                       tours_.steps.data() + tour.steps.last, &tours_.passes[pass],
                       &tours_.values[tour.first_value], answers, rows, workspace.followers.data(),
                       workspace.stack.data(), totals});
    }
  }
}

void Shap::write_base(const Rows& block, double* contributions) const {
  double* out = contributions + block.first * columns_ * targets();
  for (size_t row = 0; row < block.count; ++row) {
    out = std::fill_n(out, (columns_ - 1) * targets(), 0.0);
    out = std::copy(tours_.base.begin(), tours_.base.end(), out);
  }
}

void Shap::add_part(const Part& part, const double* totals, const Rows& block,
                    double* contributions) const {
  const size_t width = Sweep::width_for(block.count);
  for (size_t row = 0; row < block.count; ++row) {
    double* const out = contributions + (block.first + row) * columns_ * targets() + part.target;
    for (const auto& [player, column, fraction] : credits_) {
      out[column * targets()] += fraction * totals[player * width + row];
    }
  }
}

}  // namespace treeop
