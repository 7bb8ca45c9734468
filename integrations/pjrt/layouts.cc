#include "integrations/pjrt/layouts.h"

#include "integrations/pjrt/buffer.h"
#include "integrations/pjrt/executable.h"

namespace ferry::pjrt {
namespace {

// As XLA writes it, from the minor dimension to the major: "{2,1,0}".
std::string ToText(const PJRT_Layouts_MemoryLayout& layout) {
  std::string text = "{";
  for (size_t dim = layout.rank; dim-- > 0;) absl::StrAppend(&text, dim, dim > 0 ? "," : "");
  return text + "}";
}

PJRT_Layouts_Extension MakeExtension() {
  PJRT_Layouts_Extension api = {.base = {PJRT_Layouts_Extension_STRUCT_SIZE, PJRT_Extension_Type_Layouts, nullptr}};
  const auto default_layout = [](auto& args) { args.layout = new PJRT_Layouts_MemoryLayout{args.num_dims}; };
  Define(api.PJRT_Layouts_PJRT_Client_GetDefaultLayout, default_layout);
  Define(api.PJRT_Layouts_PJRT_Topology_GetDefaultLayout, default_layout);
  Define(api.PJRT_Layouts_PJRT_Buffer_MemoryLayout,
         [](auto& args) { args.layout = new PJRT_Layouts_MemoryLayout{args.buffer->shape().dims().size()}; });
  Define(api.PJRT_Layouts_PJRT_Executable_GetOutputLayouts,
         [](auto& args) { Lend(args.executable->program->outputs.layouts, args.layouts, args.num_outputs); });
  Define(api.PJRT_Layouts_MemoryLayout_Serialize, [](auto& args) {
    GiveBytes(ToText(*args.layout), args, args.serialized_layout, args.serialized_layout_deleter);
  });
  Define(api.PJRT_Layouts_MemoryLayout_Destroy, [](auto& args) { delete args.layout; });
  return api;
}

}  // namespace

PJRT_Extension_Base* LayoutsExtension() {
  static PJRT_Layouts_Extension extension = MakeExtension();
  return &extension.base;
}

}  // namespace ferry::pjrt
