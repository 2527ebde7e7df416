// The library's exports, and the table of operators that it registers.
#include <array>
#include <cstring>
#include <mutex>

#include "ort/api.h"
#include "ort/inference.h"
#include "ort/kernel.h"

#ifdef _WIN32
#define TREEOP_EXPORT extern "C" __declspec(dllexport)
#else
#define TREEOP_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace treeop {
namespace {

struct Registration {
  abi::CustomOp op;
  Signature signature;
};

const Signature& signature_of(const OrtCustomOp* op) {
  return reinterpret_cast<const Registration*>(op)->signature;
}

Registration registration_for(Signature signature) {
  using Op = const OrtCustomOp*;
  abi::CustomOp op{};
  op.version = abi::kVersion;
  op.GetName = [](Op self) { return signature_of(self).name(); };
  op.GetExecutionProviderType = [](Op) { return "CPUExecutionProvider"; };
  op.GetInputTypeCount = [](Op) { return size_t{1}; };
  op.GetInputType = [](Op self, size_t) { return signature_of(self).input; };
  op.GetOutputTypeCount = [](Op self) -> size_t {
    return signature_of(self).op == Operator::kClassifier ? 2 : 1;
  };
  op.GetOutputType = [](Op self, size_t index) {
    return index == 0 ? signature_of(self).first_output : Element::kFloat;
  };
  op.GetInputCharacteristic =
      op.GetOutputCharacteristic = [](Op, size_t) { return abi::Characteristic::kRequired; };
  op.GetInputMemoryType = [](Op, size_t) { return abi::MemoryType::kDefault; };
  op.GetVariadicInputMinArity = op.GetVariadicInputHomogeneity = op.GetVariadicOutputMinArity =
      op.GetVariadicOutputHomogeneity = [](Op) { return 1; };
  op.GetStartVersion = [](Op self) {
    return signature_of(self).op == Operator::kTreeEnsemble ? 5 : 1;
  };
  op.GetEndVersion = [](Op) { return INT32_MAX; };
  op.InferOutputShapeFn = [](Op self, OrtShapeInferContext* context) -> OrtStatus* {
    succeeded(guard([&] { infer_outputs(signature_of(self).op, context); }));
    return nullptr;  // ONNX Runtime would leak an error.
  };
  op.CreateKernelV2 = [](Op self, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
    return guard([&] { *kernel = new Kernel(signature_of(self), info); });
  };
  op.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    return guard([&] { static_cast<const Kernel*>(kernel)->compute(context); });
  };
  op.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  return {op, signature};
}

// Sessions keep pointers to the domain and its operators, so both live as long as the process.
OrtCustomOpDomain* create_domain() {
  static std::array<Registration, 15> registrations;
  OrtCustomOpDomain* domain = nullptr;
  check(ort.CreateCustomOpDomain("ai.onnx.ml", &domain));
  size_t count = 0;
  const auto add = [&](Operator op, Element input, Element first_output) {
    Registration& entry = registrations.at(count++) = registration_for({op, input, first_output});
    check(ort.CustomOpDomain_Add(domain, reinterpret_cast<const OrtCustomOp*>(&entry)));
  };
  for (const Element input : {Element::kFloat, Element::kDouble, Element::kFloat16}) {
    add(Operator::kTreeEnsemble, input, input);
  }
  for (const Element input :
       {Element::kFloat, Element::kDouble, Element::kInt32, Element::kInt64}) {
    add(Operator::kRegressor, input, Element::kFloat);
    add(Operator::kClassifier, input, Element::kInt64);
    add(Operator::kClassifier, input, Element::kString);
  }
  return domain;
}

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
  static OrtCustomOpDomain* domain = nullptr;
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
    if (domain == nullptr) domain = create_domain();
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
