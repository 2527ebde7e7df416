// The library's exports, which register the table in operators.cpp.
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "ort/operators.h"
#include "ort/reports.h"
#include "simd/float_mode.h"

#ifdef _WIN32
#define TREEOP_EXPORT extern "C" __declspec(dllexport)
#else
#define TREEOP_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace treeop {
namespace {

// One operator with one signature, from one version on.
struct Registration {
  abi::CustomOp op;
  const Operator* row;
  const Signature* types;
  int version;
};

const Registration& own(const OrtCustomOp* op) {
  return *reinterpret_cast<const Registration*>(op);
}

Kernel* make_kernel(const Registration& entry, const OrtKernelInfo* info) {
  const ExactSubnormals exact;
  const KernelSetup setup(entry.row->name, info);
  try {
    return entry.row->make_kernel(*entry.types, setup).release();
  } catch (const Refusal& refusal) {
    refuse("ort-treeop: ", setup.op, " node ", quoted(setup.node), ": ", refusal.what());
  }
}

abi::CustomOp callbacks() {
  using Op = const OrtCustomOp*;
  abi::CustomOp op{};
  op.version = abi::kVersion;
  op.GetName = [](Op self) { return own(self).row->name; };
  op.GetExecutionProviderType = [](Op) { return "CPUExecutionProvider"; };
  op.GetInputTypeCount = [](Op self) { return own(self).types->inputs.size(); };
  op.GetInputType = [](Op self, size_t index) { return own(self).types->inputs[index]; };
  op.GetOutputTypeCount = [](Op self) { return own(self).types->outputs.size(); };
  op.GetOutputType = [](Op self, size_t index) { return own(self).types->outputs[index]; };
  op.GetInputCharacteristic =
      op.GetOutputCharacteristic = [](Op, size_t) { return abi::Characteristic::kRequired; };
  op.GetInputMemoryType = [](Op, size_t) { return abi::MemoryType::kDefault; };
  op.GetVariadicInputMinArity = op.GetVariadicInputHomogeneity = op.GetVariadicOutputMinArity =
      op.GetVariadicOutputHomogeneity = [](Op) { return 1; };
  op.GetStartVersion = [](Op self) { return own(self).version; };
  op.GetEndVersion = [](Op) { return INT32_MAX; };
  op.InferOutputShapeFn = [](Op self, OrtShapeInferContext* context) -> OrtStatus* {
    succeeded(guard([&] { own(self).row->infer_outputs(context); }));
    return nullptr;  // ONNX Runtime would leak an error.
  };
  op.CreateKernelV2 = [](Op self, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
    return guard([&] { *kernel = make_kernel(own(self), info); });
  };
  op.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    return guard([&] { static_cast<const Kernel*>(kernel)->compute(context); });
  };
  op.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  return op;
}

struct Catalogue {
  std::vector<Operator> operators = all_operators();
  std::deque<Registration> registrations;
  std::map<std::string, OrtCustomOpDomain*> domains;

  Catalogue() {
    for (const Operator& row : operators) {
      OrtCustomOpDomain*& domain = domains[row.domain];
      if (domain == nullptr) check(ort.CreateCustomOpDomain(row.domain, &domain));
      for (const int version : row.versions) {
        for (const Signature& types : row.signatures) {
          registrations.push_back({callbacks(), &row, &types, version});
          check(ort.CustomOpDomain_Add(domain,
                                       reinterpret_cast<OrtCustomOp*>(&registrations.back())));
        }
      }
    }
  }
};

template <class Function>
void read_slot(const OrtApi* table, size_t slot, Function& function) {
  std::memcpy(static_cast<void*>(&function),
              reinterpret_cast<const char*>(table) + slot * sizeof function, sizeof function);
}

OrtStatus* refuse_runtime(const abi::ApiBase& base, const char* message) {
  decltype(ort.CreateStatus) create_status = nullptr;
  read_slot(base.GetApi(1), 0, create_status);
  return create_status(abi::ErrorCode::kFail, message);
}

OrtStatus* register_operators(OrtSessionOptions* options, const abi::ApiBase& base) {
  static std::mutex mutex;
  static const OrtApi* loaded = nullptr;
  const OrtApi* const table = base.GetApi(abi::kVersion);
  if (table == nullptr) return refuse_runtime(base, "ort-treeop needs onnxruntime 1.25 or newer");
  const std::scoped_lock lock(mutex);
  if (loaded == nullptr) {
#define TREEOP_LOAD(slot, name, ...) read_slot(table, slot, ort.name);
    TREEOP_ORT_FUNCTIONS(TREEOP_LOAD)
#undef TREEOP_LOAD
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
    // Sessions keep pointers into it, so it is never destroyed.
    static const auto* const catalogue = new Catalogue;
    for (const auto& [name, domain] : catalogue->domains)
      check(ort.AddCustomOpDomain(options, domain));
    check(ort.AddSessionConfigEntry(options, marker, "1"));
  });
}

// The text stays valid until this thread's next call. Null if memory ran out.
template <class Make>
const char* lend_text(Make make) noexcept {
  thread_local std::string text;
  try {
    text = make();
    return text.c_str();
  } catch (...) {
    return nullptr;
  }
}

}  // namespace
}  // namespace treeop

TREEOP_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  return treeop::register_operators(options, *reinterpret_cast<const treeop::abi::ApiBase*>(base));
}

// JSON for the live kernels of the sessions whose `ort_treeop.tag` entry is `tag`.
TREEOP_EXPORT const char* ort_treeop_describe_kernels(const char* tag) {
  return treeop::lend_text(
      [tag] { return treeop::Report::describe_all(tag == nullptr ? "" : tag); });
}

// The usable values of `ort_treeop.isa`, best first, with a space after each.
TREEOP_EXPORT const char* ort_treeop_instruction_sets() {
  return treeop::lend_text([] {
    std::string names;
    for (const auto* set : treeop::available_instruction_sets())
      names += treeop::concat(set->name, " ");
    return names;
  });
}
