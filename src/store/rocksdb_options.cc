#include "store/rocksdb_options.h"

#include <rocksdb/env.h>
#include <rocksdb/listener.h>
#include <rocksdb/options.h>

// RocksDB 7 asserts that nothing more is written to a file after an error, and Debian's build keeps
// its assertions. RocksDB's own LOG file and its recovery from a full disk both break that rule.
namespace tidemark::store {
namespace {

// Each error reaches Tidemark as a status anyway.
class SilentLogger final : public rocksdb::Logger {
 public:
  SilentLogger() : Logger(rocksdb::InfoLogLevel::NUM_INFO_LOG_LEVELS) {}

  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

class NoRecovery final : public rocksdb::EventListener {
 public:
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status error,
                            bool* recovers) override {
    // A soft error is a compaction's. It has left no file open, and writes go on.
    if (error.severity() != rocksdb::Status::kSoftError) *recovers = false;
  }
};

}  // namespace

void SetCommonOptions(rocksdb::DBOptions& options) {
  options.info_log = std::make_shared<SilentLogger>();
  options.listeners.push_back(std::make_shared<NoRecovery>());
  options.stats_dump_period_sec = options.stats_persist_period_sec = 0;
}

}  // namespace tidemark::store
