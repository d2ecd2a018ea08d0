#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "store/store.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {

// A store in a temporary directory, with a wall clock that only the test moves, and no background
// work.
class TestStore {
 public:
  explicit TestStore(store::StoreOptions options = {});

  store::Store& operator*() { return *store_; }
  store::Store* operator->() { return store_.get(); }
  const std::string& path() const { return path_; }

  void Reopen();
  // Goes on from a copy of the files as they are now, as after kill -9.
  void Crash();
  void Pass(Duration time) { wall_nanos_ += time.count(); }
  Timestamp Now() { return store_->timeline().HighWater(); }

  // Each row's values, with spaces between them.
  using Rows = std::vector<std::string>;
  // Runs `script` as one transaction.
  Result<Rows> Try(const std::string& script, const std::stop_token& stop = {});
  Rows Sql(const std::string& script) { return Must(Try(script)); }
  // The pairs in RocksDB, of all tables.
  size_t CountVersions(std::optional<store::Window> only = {});

 private:
  TempDir directory_;
  std::string path_ = directory_ / "store";
  std::atomic<int64_t> wall_nanos_ = 1'780'000'000'000'000'000;
  store::StoreOptions options_;
  std::unique_ptr<store::Store> store_;
};

class TestTransaction {
 public:
  explicit TestTransaction(store::Store& store);
  ~TestTransaction();

  Result<TestStore::Rows> Try(const std::string& script);
  TestStore::Rows Sql(const std::string& script) { return Must(Try(script)); }
  Status Commit(const std::stop_token& stop = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Holds back or fails each fdatasync of this process, for as long as it exists.
class SyncGate {
 public:
  SyncGate();
  ~SyncGate();

  // Waits until a call is held.
  void AwaitCall();
  // From now on every call goes through, or fails with `errno_value` if that is not zero.
  void Open(int errno_value = 0);
  int calls() const;
};

}  // namespace tidemark
