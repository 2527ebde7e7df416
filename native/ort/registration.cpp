// ONNX Runtime makes a schema for each operator, and a kernel definition for each signature, whose
// types it names Input0, Output0 and so on (CreateCustomRegistry in its custom_ops.cc). But an .ort
// file lists the names that a definition may use, which are ONNX's T, T1 and T2. On meeting ours,
// it would fall back to the builtin, or fail.
//
// So each signature is registered twice. Once, for a provider that does not exist, it gives the
// schema its types. Once, for the CPU, it shows no inputs or outputs while its definition is made,
// which then names no types and matches every node. With no definition for float in particular, a
// float16 node is also never recast to float (IsIsolatedFp16NodeOnCpu in
// insert_cast_transformer.cc). Our own operators need none of this. Each registration slows the
// creation of every session, so they have just one for each signature.
#include "ort/registration.h"

#include <map>

#include "ort/operators.h"
#include "simd/float_mode.h"

namespace treeop {
namespace {

struct Registration {
  abi::CustomOp op;
  const Operator* row;
  const Signature* types;
  bool runs;  // Or only describes.
};

const Registration& own(const OrtCustomOp* op) {
  return *reinterpret_cast<const Registration*>(op);
}

// For each registration in turn, ONNX Runtime makes the definition, which ends by asking for the
// provider, and then checks it against the schema, which asks for the characteristics. The check
// must see the true counts. So if the registration before shows that the order is another, nothing
// is hidden, and .onnx files still run.
thread_local const Registration* last_checked = nullptr;
thread_local const Registration* next_to_define = nullptr;

size_t shown(const Registration& entry, const std::vector<Element>& tensors) {
  return entry.runs && entry.row->replaces_builtin() && &entry == next_to_define ? 0
                                                                                 : tensors.size();
}

template <class Get>
bool node_has(const std::vector<Element>& expected, const OrtKernelInfo* info, Get get) {
  for (size_t index = 0; index < expected.size(); ++index) {
    OrtTypeInfo* type = nullptr;
    if (!succeeded(get(info, index, &type))) continue;  // The node leaves it out.
    const Owned<OrtTypeInfo> owned(type, ort.ReleaseTypeInfo);
    const abi::ShapeInfo* tensor = nullptr;
    check(ort.CastTypeInfoToTensorInfo(type, &tensor));
    Element element = Element::kUndefined;
    if (tensor != nullptr) check(ort.GetTensorElementType(tensor, &element));
    if (element != expected[index]) return false;
  }
  return true;
}

Kernel* make_kernel(const Operator& row, const OrtKernelInfo* info) {
  const ExactSubnormals exact;
  const KernelSetup setup(row.name.c_str(), info);
  try {
    for (const Signature& types : row.signatures) {
      if (node_has(types.inputs, info, ort.KernelInfo_GetInputTypeInfo) &&
          node_has(types.outputs, info, ort.KernelInfo_GetOutputTypeInfo)) {
        std::unique_ptr<Kernel> kernel = row.make_kernel(types, setup);
        kernel->adopt(setup);
        return kernel.release();
      }
    }
    refuse("the types of its inputs and outputs do not go together");
  } catch (const Refusal& refusal) {
    refuse("ort-treeop: ", setup.op, " node ", quoted(setup.node), ": ", refusal.what());
  }
}

abi::CustomOp callbacks() {
  using Op = const OrtCustomOp*;
  abi::CustomOp op{};
  op.version = abi::kVersion;
  op.GetName = [](Op self) { return own(self).row->name.c_str(); };
  op.GetExecutionProviderType = [](Op self) {
    next_to_define = last_checked == &own(self) ? nullptr : &own(self) + 1;
    return own(self).runs ? "CPUExecutionProvider" : "ort_treeop.schema";
  };
  op.GetInputCharacteristic = [](Op self, size_t index) {
    last_checked = &own(self);
    const bool is_optional =
        index + own(self).row->optional_inputs >= own(self).types->inputs.size();
    return is_optional ? abi::Characteristic::kOptional : abi::Characteristic::kRequired;
  };
  op.GetOutputCharacteristic = [](Op self, size_t index) {
    last_checked = &own(self);
    const bool is_optional =
        index + own(self).row->optional_outputs >= own(self).types->outputs.size();
    return is_optional ? abi::Characteristic::kOptional : abi::Characteristic::kRequired;
  };
  op.GetInputTypeCount = [](Op self) { return shown(own(self), own(self).types->inputs); };
  op.GetInputType = [](Op self, size_t index) { return own(self).types->inputs[index]; };
  op.GetOutputTypeCount = [](Op self) { return shown(own(self), own(self).types->outputs); };
  op.GetOutputType = [](Op self, size_t index) { return own(self).types->outputs[index]; };
  op.GetInputMemoryType = [](Op, size_t) { return abi::MemoryType::kDefault; };
  op.GetVariadicInputMinArity = op.GetVariadicInputHomogeneity = op.GetVariadicOutputMinArity =
      op.GetVariadicOutputHomogeneity = [](Op) { return 1; };
  // Every node takes the schema's version, whatever its opset. An empty range matches its start
  // alone, and conflicts with no other definition.
  op.GetStartVersion = [](Op self) { return own(self).row->version; };
  op.GetEndVersion = [](Op) { return 0; };
  op.InferOutputShapeFn = [](Op self, OrtShapeInferContext* context) -> OrtStatus* {
    succeeded(guard([&] { own(self).row->infer_outputs(context); }));
    return nullptr;  // ONNX Runtime would leak an error.
  };
  op.CreateKernelV2 = [](Op self, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
    return guard([&] { *kernel = make_kernel(*own(self).row, info); });
  };
  op.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    return guard([&] { static_cast<const Kernel*>(kernel)->compute(context); });
  };
  op.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  return op;
}

struct Catalogue {
  std::vector<Operator> operators = all_operators();
  std::vector<Registration> registrations;
  std::map<std::string, OrtCustomOpDomain*> domains;

  Catalogue() {
    for (const Operator& row : operators) {
      for (const bool runs : {false, true}) {
        if (!runs && !row.replaces_builtin()) continue;
        for (const Signature& types : row.signatures)
          registrations.push_back({callbacks(), &row, &types, runs});
      }
    }
    for (const Registration& entry : registrations) {
      OrtCustomOpDomain*& domain = domains[entry.row->domain];
      if (domain == nullptr) check(ort.CreateCustomOpDomain(entry.row->domain, &domain));
      check(ort.CustomOpDomain_Add(domain, reinterpret_cast<const OrtCustomOp*>(&entry)));
    }
  }
};

}  // namespace

void add_operators(OrtSessionOptions* options) {
  // Sessions keep pointers into it, so it is never destroyed.
  static const auto* const catalogue = new Catalogue;
  for (const auto& [name, domain] : catalogue->domains)
    check(ort.AddCustomOpDomain(options, domain));
}

}  // namespace treeop
