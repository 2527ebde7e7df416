// The library's exports.
#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/decimals.h"
#include "base/varints.h"
#include "ort/api.h"
#include "ort/loans.h"
#include "ort/registration.h"
#include "ort/reports.h"

#ifdef _WIN32
#define TREEOP_EXPORT extern "C" __declspec(dllexport)
#else
#define TREEOP_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace treeop {
namespace {

OrtStatus* refuse_runtime(const abi::ApiBase& base, const char* message) {
  decltype(ort.CreateStatus) create_status = nullptr;
  abi::read_slot(base.GetApi(1), 0, create_status);
  return create_status(abi::ErrorCode::kFail, message);
}

OrtStatus* register_operators(OrtSessionOptions* options, const abi::ApiBase& base) {
  static std::mutex mutex;
  static const OrtApi* loaded = nullptr;
  const OrtApi* const table = base.GetApi(abi::kVersion);
  if (table == nullptr) return refuse_runtime(base, "ort-treeop needs onnxruntime 1.25 or newer");
  const std::scoped_lock lock(mutex);
  if (loaded == nullptr) {
    ort = abi::read_api(table);
    loaded = table;
  }
  if (loaded != table) {
    return refuse_runtime(base,
                          "ort-treeop is already registered with another copy of "
                          "onnxruntime in this process: load a copy of the library file");
  }
  return guard([&] {
    // ONNX Runtime would accept the domain twice, and then fail to create the session.
    const char* const marker = "ort_treeop.registered";
    int is_registered = 0;
    check(ort.HasSessionConfigEntry(options, marker, &is_registered));
    if (is_registered != 0) return;
    add_operators(options);
    check(ort.AddSessionConfigEntry(options, marker, "1"));
  });
}

template <class Work>
int did(Work work) noexcept {
  try {
    work();
    return 1;
  } catch (...) {
    return 0;
  }
}

// The text stays valid until this thread's next call. Null if memory ran out.
template <class Make>
const char* held_text(Make make) noexcept {
  thread_local std::string text;
  return did([&] { text = make(); }) != 0 ? text.c_str() : nullptr;
}

}  // namespace
}  // namespace treeop

TREEOP_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  return treeop::register_operators(options, *reinterpret_cast<const treeop::abi::ApiBase*>(base));
}

// JSON for the live kernels of the sessions whose `ort_treeop.tag` entry is `tag`.
TREEOP_EXPORT const char* ort_treeop_describe_kernels(const char* tag) {
  return treeop::held_text(
      [tag] { return treeop::Report::describe_all(tag == nullptr ? "" : tag); });
}

// See loans.h. Gives 0 if memory ran out.
TREEOP_EXPORT int ort_treeop_lend(const char* key, const char* name, int is_tensor, int32_t element,
                                  const void* data, size_t size) {
  return treeop::did(
      [=] { treeop::lend(key, name, {is_tensor != 0, treeop::Element{element}, data, size}); });
}

TREEOP_EXPORT int ort_treeop_take_back(const char* key) {
  return treeop::did([key] { treeop::take_back(key); });
}

// See decimals.h. `bounds` has the start and the end of each list. Gives the count of all numbers.
TREEOP_EXPORT size_t ort_treeop_read_decimals(const char* text, size_t size, char separator,
                                              size_t lists, const int64_t* bounds, int64_t* counts,
                                              treeop::ListKind* kinds, double* out, size_t room) {
  size_t total = 0;
  for (size_t list = 0; list < lists; ++list) {
    const size_t end = std::min(static_cast<size_t>(bounds[2 * list + 1]), size);
    const size_t start = std::min(static_cast<size_t>(bounds[2 * list]), end);
    const auto [kind, count] =
        treeop::read_decimals({text + start, end - start}, separator, out + total, room - total);
    kinds[list] = kind;
    counts[list] = static_cast<int64_t>(count);
    total += count;
  }
  return total;
}

// See varints.h. Gives the count of entries, and sets `bytes` to how many they took.
TREEOP_EXPORT size_t ort_treeop_read_varints(const uint8_t* data, size_t size, uint8_t tag,
                                             int32_t* out, size_t* bytes) {
  const treeop::VarintRun run = treeop::read_varints(data, size, tag, out);
  *bytes = run.bytes;
  return run.count;
}

// The usable values of `ort_treeop.isa`, best first, with a space after each.
TREEOP_EXPORT const char* ort_treeop_instruction_sets() {
  return treeop::held_text([] {
    std::string names;
    for (const auto* set : treeop::available_instruction_sets())
      names += treeop::concat(set->name, " ");
    return names;
  });
}
