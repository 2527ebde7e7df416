// Workers claim work as they go, so the cut suits however many threads turn up. A long batch is
// cut into blocks of rows. Where those are too few for the cores, a worker that finds no fresh
// block joins one in progress, and takes some of its segments of trees.
#include "engine/schedule.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/error.h"
#include "simd/float_mode.h"

namespace treeop {
namespace {

constexpr size_t kMostSharedBlocks = 256;

// By thread rather than by model, so it needs no lock and a thousand sessions share it.
Workspace& thread_workspace() {
  thread_local Workspace workspace;
  workspace.masked_stage = nullptr;
  return workspace;
}

double* room_for(size_t count, AlignedVector<double>& sums) {
  if (sums.size() < count) sums = AlignedVector<double>(count);
  return sums.data();
}

void do_block(const Evaluator& evaluator, const Rows& rows, Starts starts, const Output& output,
              Workspace& workspace) {
  const size_t stride = evaluator.stride_for(rows.count);
  const Sums sums{room_for(evaluator.plan().slots * stride, workspace.sums), stride};
  evaluator.add_up({0, static_cast<uint32_t>(evaluator.segments())}, rows, starts, sums, workspace);
  evaluator.write(rows, sums, output);
}

struct Job {
  const Evaluator& evaluator;
  const Rows& rows;
  Starts starts;
  const Output& output;
  const ThreadPool& pool;
  size_t workers;
  size_t block_rows;

  [[nodiscard]] size_t blocks() const { return ceil_div(rows.count, block_rows); }
  [[nodiscard]] Rows block(size_t index) const {
    return rows.slice(index * block_rows, block_rows);
  }
  [[nodiscard]] size_t stride() const {
    return evaluator.stride_for(std::min(block_rows, rows.count));
  }
};

void share_blocks(const Job& job) {
  const size_t blocks = job.blocks();
  const double block_cycles = job.evaluator.plan().estimated_cycles(job.block_rows);
  const auto claim = static_cast<size_t>(kCyclesATask / 4 / block_cycles) + 1;
  std::atomic<size_t> next{0};
  run_workers(job.pool, std::min(job.workers, blocks), [&] {
    Workspace& workspace = thread_workspace();
    for (size_t first = next.fetch_add(claim); first < blocks; first = next.fetch_add(claim)) {
      for (size_t block = first; block < std::min(first + claim, blocks); ++block) {
        do_block(job.evaluator, job.block(block), job.starts, job.output, workspace);
      }
    }
  });
}

void share_segments(const Job& job, size_t parts) {
  struct Progress {
    std::atomic<uint32_t> claimed, done;
  };
  std::array<Progress, kMostSharedBlocks> progress{};
  const Evaluator& evaluator = job.evaluator;
  const size_t blocks = job.blocks();
  const size_t block_sums = evaluator.plan().slots * job.stride();
  // Workers use no sums of their own here, so the caller's can serve them all.
  double* const all_sums = room_for(blocks * block_sums, thread_workspace().sums);
  const auto boundary = [&](size_t part) {
    return static_cast<uint32_t>(part * evaluator.segments() / parts);
  };
  std::atomic<size_t> tickets{0};
  run_workers(job.pool, std::min(job.workers, blocks * parts), [&] {
    Workspace& workspace = thread_workspace();
    for (size_t ticket = tickets++; ticket < blocks * parts; ticket = tickets++) {
      const size_t block = ticket % blocks;
      const Sums sums{all_sums + block * block_sums, job.stride()};
      auto& [claimed, done] = progress[block];
      for (size_t part = claimed++; part < parts; part = claimed++) {
        evaluator.add_up({boundary(part), boundary(part + 1)}, job.block(block), {}, sums,
                         workspace);
        if (++done == parts) evaluator.write(job.block(block), sums, job.output);
      }
    }
  });
}

}  // namespace

void evaluate(const Evaluator& evaluator, const Rows& rows, const Output& output,
              const ThreadPool& pool, Starts starts) {
  if (rows.columns < evaluator.columns()) {
    refuse("the input has ", rows.columns, " columns, but the model needs at least ",
           evaluator.columns());
  }
  const auto tasks = static_cast<size_t>(
      std::min(evaluator.plan().estimated_cycles(rows.count) / kCyclesATask, 1e9));
  const size_t workers = tasks < pool.fewest_tasks() ? 1 : std::min(tasks, pool.most_threads());
  Job job{evaluator, rows, starts, output, pool, workers, evaluator.plan().block_rows};
  if (workers < 2) {
    const ExactSubnormals exact;
    Workspace& workspace = thread_workspace();
    for (size_t row = 0; row < rows.count; row += job.block_rows) {
      do_block(evaluator, rows.slice(row, job.block_rows), starts, output, workspace);
    }
    return;
  }
  const size_t wanted = 4 * workers;
  if (evaluator.plan().runs_on_lanes(rows.count)) {  // Rows gain nothing from company there.
    job.block_rows = std::min(job.block_rows, ceil_div(rows.count, wanted));
    return share_blocks(job);
  }
  const auto can_share_segments = [&] {
    return job.blocks() <= kMostSharedBlocks &&
           job.blocks() * evaluator.plan().slots * job.stride() <= kMostSums;
  };
  if (evaluator.segments() == 1 && job.blocks() < wanted) {
    // Only the rows can be shared. Each block reads all the trees, so they are cut no finer than
    // the workers need, and below a mask's length only if the time goes by the row.
    const Plan& plan = evaluator.plan();
    const size_t share = round_up(ceil_div(rows.count, workers), kWordRows);
    const bool goes_by_row =
        2 * plan.estimated_cycles(kWordRows) < 1.1 * plan.estimated_cycles(2 * kWordRows);
    job.block_rows =
        std::min(job.block_rows, std::max(share, goes_by_row ? kWordRows : kBlockRows / 2));
    return share_blocks(job);
  }
  while (job.block_rows > kBlockRows &&
         job.blocks() * (can_share_segments() ? evaluator.segments() : 1) < wanted) {
    job.block_rows /= 2;
  }
  const size_t parts =
      std::min(evaluator.segments(), ceil_div(std::min(tasks, wanted), job.blocks()));
  if (parts > 1 && can_share_segments()) {
    share_segments(job, parts);
  } else {
    share_blocks(job);
  }
}

}  // namespace treeop
