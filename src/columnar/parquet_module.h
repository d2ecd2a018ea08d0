#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "columnar/field.h"

// The interface of the module that holds all use of Apache Arrow. The program loads the module at
// its first Parquet file, so other feeds do not pay for Arrow. The module knows no symbol of the
// program, and reports failures as exceptions. Use it through columnar/parquet.h.
namespace tidemark::columnar {

enum class Codec : uint8_t { kGzip, kZstd };

// What a file's footer says of a field that is not nested.
struct FieldStatistics {
  int32_t id = 0;
  int64_t bytes = 0;
  int64_t nulls = 0;
  // The least and the greatest value, as in a record. Empty if they are not known.
  std::string min;
  std::string max;
};

// Fills `into` with `size` bytes from `offset`, or throws.
using ReadBytes = std::function<void(uint64_t offset, size_t size, char* into)>;

class ParquetModule {
 public:
  static constexpr const char* kFileName = "libtidemark_parquet.so";
  static constexpr const char* kSymbol = "TidemarkParquetModule1";  // A function that returns this.

  class Writer {
   public:
    virtual ~Writer() = default;
    virtual void Add(std::string_view records, size_t count) = 0;
    virtual size_t buffered_bytes() const = 0;
    virtual void EndRowGroup() = 0;
    virtual std::vector<FieldStatistics> Finish() = 0;
  };

  class Reader {
   public:
    virtual ~Reader() = default;
    virtual int64_t rows() const = 0;
    virtual std::optional<std::string> FindMetadata(const std::string& name) const = 0;
    virtual std::vector<FieldStatistics> Statistics() const = 0;
    virtual void Select(const Fields& fields) = 0;
    virtual void Read(int64_t row, std::string& record) = 0;
  };

  // The writer passes the file's bytes to `write`, which may throw.
  virtual std::unique_ptr<Writer> OpenWriter(const Fields& fields, Codec codec,
                                             const std::map<std::string, std::string>& metadata,
                                             std::function<void(std::string_view)> write) const = 0;
  virtual std::unique_ptr<Reader> OpenReader(uint64_t size, ReadBytes read) const = 0;

 protected:
  ~ParquetModule() = default;
};

}  // namespace tidemark::columnar
