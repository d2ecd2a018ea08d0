#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto kTarget = tidemark::FuzzTargets().at(std::getenv("TIDEMARK_FUZZ"));
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}
