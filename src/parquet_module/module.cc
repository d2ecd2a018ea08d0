#include "parquet_module/module.h"

namespace tidemark::columnar {
namespace {

class ArrowModule final : public ParquetModule {
 public:
  std::unique_ptr<Writer> OpenWriter(const Fields& fields, Codec codec,
                                     const std::map<std::string, std::string>& metadata,
                                     std::function<void(std::string_view)> write) const override {
    return MakeWriter(fields, codec, metadata, std::move(write));
  }
  std::unique_ptr<Reader> OpenReader(uint64_t size, ReadBytes read) const override {
    return MakeReader(size, std::move(read));
  }
};

}  // namespace

extern "C" [[gnu::visibility("default")]] const ParquetModule* TidemarkParquetModule1() {
  static const ArrowModule module;
  return &module;
}

}  // namespace tidemark::columnar
