// PJRT's extension for layouts. Every array of Ferry's is row-major.

#ifndef FERRY_INTEGRATIONS_PJRT_LAYOUTS_H_
#define FERRY_INTEGRATIONS_PJRT_LAYOUTS_H_

#include <xla/pjrt/c/pjrt_c_api_layouts_extension.h>

#include <cstddef>

struct PJRT_Layouts_MemoryLayout {
  size_t rank;
};

namespace ferry::pjrt {

PJRT_Extension_Base* LayoutsExtension();

}  // namespace ferry::pjrt

#endif  // FERRY_INTEGRATIONS_PJRT_LAYOUTS_H_
