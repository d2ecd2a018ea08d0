#include "support/test_store.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>

#include "base/text.h"
#include "sql/parser.h"
#include "sql/value/text_form.h"
#include "store/exec/plan.h"
#include "store/transaction.h"

namespace tidemark {
namespace {

struct {
  std::mutex mutex;
  std::condition_variable changed;
  bool closed = false;
  int errno_value = 0;
  int calls = 0;
} gate;

}  // namespace

TestStore::TestStore(store::StoreOptions options) : options_(std::move(options)) {
  options_.wall_clock = [this] { return Timestamp{wall_nanos_}; };
  options_.maintains_itself = false;
  Reopen();
}

void TestStore::Reopen() {
  store_.reset();
  store_ = Must(store::Store::Open(path_, options_));
}

void TestStore::Crash() {
  std::filesystem::copy(path_, path_ + "+");
  path_ += "+";
  Reopen();
}

Result<TestStore::Rows> TestStore::Try(const std::string& script, const std::stop_token& stop) {
  TestTransaction transaction(*store_);
  TM_ASSIGN(Rows rows, transaction.Try(script));
  TM_TRY(transaction.Commit(stop));
  return rows;
}

size_t TestStore::CountVersions(std::optional<store::Window> only) {
  size_t count = 0;
  store::Cursor cursor(store_->engine(), {"", "\xFF"}, only);
  for (cursor.Seek(""); cursor.valid(); cursor.Next()) ++count;
  return count;
}

struct TestTransaction::State {
  store::Transaction transaction;
};

TestTransaction::TestTransaction(store::Store& store)
    : state_(new State{{store, store.timeline().HoldNow()}}) {}
TestTransaction::~TestTransaction() = default;

Result<TestStore::Rows> TestTransaction::Try(const std::string& script) {
  TM_ASSIGN(const auto statements, sql::ParseScript(script));
  TestStore::Rows rows;
  for (const sql::ast::Statement& statement : statements) {
    store::Context context{
        &state_->transaction,
        state_->transaction.store().sql_memory(),
        {.now = state_->transaction.snapshot(), .parameters = {{}, sql::Values()}}};
    TM_ASSIGN(const store::Plan plan,
              MakePlan(std::get<sql::ast::TableStatement>(statement), context));
    const auto keep = [&](std::span<const sql::Value> row) {
      std::vector<std::string> texts;
      for (const sql::Value& value : row)
        texts.push_back(ToText(value, (*plan.columns)[texts.size()].type));
      rows.push_back(Join(texts, " "));
      return Status();
    };
    TM_TRY(plan.run(keep));
  }
  return rows;
}

Status TestTransaction::Commit(const std::stop_token& stop) {
  return state_->transaction.Commit(stop);
}

SyncGate::SyncGate() {
  const std::lock_guard lock(gate.mutex);
  gate.closed = true;
  gate.calls = 0;
}

SyncGate::~SyncGate() { Open(); }

void SyncGate::AwaitCall() {
  std::unique_lock lock(gate.mutex);
  EXPECT_TRUE(gate.changed.wait_for(lock, std::chrono::seconds(20), [] { return gate.calls > 0; }))
      << "nothing was synced";
}

void SyncGate::Open(int errno_value) {
  const std::lock_guard lock(gate.mutex);
  gate.closed = false;
  gate.errno_value = errno_value;
  gate.changed.notify_all();
}

int SyncGate::calls() const {
  const std::lock_guard lock(gate.mutex);
  return gate.calls;
}

}  // namespace tidemark

// Takes the place of the C library's, also for RocksDB.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int fdatasync(int fd) {
  using tidemark::gate;
  std::unique_lock lock(gate.mutex);
  ++gate.calls;
  gate.changed.notify_all();
  gate.changed.wait(lock, [] { return !gate.closed; });
  const int failure = gate.errno_value;
  lock.unlock();
  if (failure == 0) return static_cast<int>(syscall(SYS_fdatasync, fd));
  errno = failure;
  return -1;
}
