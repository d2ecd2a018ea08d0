#include "columnar/parquet.h"

#include <dlfcn.h>

#include <algorithm>

namespace tidemark::columnar {
namespace {

const Result<const ParquetModule*>& LoadedModule() {
  static const auto module = []() -> Result<const ParquetModule*> {
    void* library = dlopen(ParquetModule::kFileName, RTLD_NOW | RTLD_LOCAL);
    void* entry = library == nullptr ? nullptr : dlsym(library, ParquetModule::kSymbol);
    if (entry != nullptr) return reinterpret_cast<const ParquetModule* (*)()>(entry)();
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the text for each thread.
    return Error{std::string("cannot load the Parquet module: ") + dlerror(),
                 "install Tidemark's package, or keep that file beside the program"};
  }();
  return module;
}

// Carries an error of a callback through the module.
struct CallbackFailure : std::exception {
  explicit CallbackFailure(Error failure) : error(std::move(failure)) {}
  Error error;
};

template <typename Call>
auto Guarded(bool is_reading, Call call) -> Result<decltype(call())> {
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return {};
    } else {
      return call();
    }
  } catch (CallbackFailure& failure) {
    return std::move(failure.error);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& failure) {
    if (!is_reading) return Error{std::string("cannot write Parquet: ") + failure.what()};
    return Error{std::string("it is no readable Parquet file: ") + failure.what(), "",
                 Retry::kAfterRemedy, ErrorKind::kUnfitRow};
  }
}

}  // namespace

Status LoadParquet() { return LoadedModule() ? Status() : LoadedModule().error(); }

Result<std::unique_ptr<ParquetWriter>> ParquetWriter::Open(const Fields& fields,
                                                           const Options& options, Write write) {
  TM_ASSIGN(const ParquetModule* module, LoadedModule());
  auto opened = std::make_unique<ParquetWriter>();
  opened->row_group_bytes_ = options.row_group_bytes;
  const auto write_or_throw = [write = std::move(write)](std::string_view bytes) {
    if (Status written = write(bytes); !written) throw CallbackFailure(std::move(written).error());
  };
  TM_ASSIGN(opened->writer_, Guarded(false, [&] {
              return module->OpenWriter(fields, options.codec, options.metadata, write_or_throw);
            }));
  return opened;
}

Status ParquetWriter::Add(std::string_view records, size_t count) {
  TM_TRY(Guarded(false, [&] { writer_->Add(records, count); }));
  return buffered_bytes() < row_group_bytes_ ? Status() : EndRowGroup();
}

Status ParquetWriter::EndRowGroup() {
  return Guarded(false, [&] { writer_->EndRowGroup(); });
}

Result<std::vector<FieldStatistics>> ParquetWriter::Finish() {
  return Guarded(false, [&] { return writer_->Finish(); });
}

Result<ParquetReader> ParquetReader::Open(uint64_t size, ReadRange read) {
  TM_ASSIGN(const ParquetModule* module, LoadedModule());
  const auto read_or_throw = [read = std::move(read)](uint64_t offset, size_t count, char* into) {
    Result<std::string> bytes = read(offset, count);
    if (!bytes) throw CallbackFailure(std::move(bytes).error());
    if (bytes->size() != count) throw std::runtime_error("it is cut short");
    std::ranges::copy(*bytes, into);
  };
  ParquetReader opened;
  TM_ASSIGN(opened.reader_, Guarded(true, [&] { return module->OpenReader(size, read_or_throw); }));
  return opened;
}

Result<std::vector<FieldStatistics>> ParquetReader::Statistics() const {
  return Guarded(true, [&] { return reader_->Statistics(); });
}

Status ParquetReader::Select(const Fields& fields) {
  return Guarded(true, [&] { reader_->Select(fields); });
}

Result<std::string_view> ParquetReader::Read(int64_t row) {
  return Guarded(true, [&] {
    record_.clear();
    reader_->Read(row, record_);
    return std::string_view(record_);
  });
}

}  // namespace tidemark::columnar
