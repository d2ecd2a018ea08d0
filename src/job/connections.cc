#include "job/connections.h"

#include <mutex>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/framing.h"
#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

constexpr StoredFormat kConnectionsFormat{"tidemark-connections", 1};

class ConnectionFile final : public ConnectionStore {
 public:
  explicit ConnectionFile(std::string path) : path_(std::move(path)) {}

  Result<Connections> Read() override {
    TM_ASSIGN(const auto stored, ReadFile(path_));
    Result<Connections> connections = stored ? ParseConnections(*stored) : Connections();
    return connections ? connections : connections.error().In(path_);
  }

  Status Update(const Change& change, const std::stop_token& /*stop*/) override {
    const std::lock_guard lock(mutex_);
    TM_ASSIGN(Connections connections, Read());
    TM_TRY(change(connections));
    return ReplaceFile(path_, SerializeConnections(connections));
  }

 private:
  const std::string path_;
  std::mutex mutex_;
};

}  // namespace

std::unique_ptr<ConnectionStore> MakeConnectionFile(std::string path) {
  return std::make_unique<ConnectionFile>(std::move(path));
}

std::string SerializeConnections(const Connections& connections) {
  return Frame(kConnectionsFormat, nlohmann::json(connections).dump() + "\n");
}

Result<Connections> ParseConnections(std::string_view stored) {
  TM_ASSIGN(const auto body, Unframe(kConnectionsFormat, stored));
  try {
    return nlohmann::json::parse(body.value_or("")).get<Connections>();
  } catch (const nlohmann::json::exception&) {
    return Error{"the list of external connections is damaged",
                 "restore it from a copy; or remove it, and create them again"};
  }
}

Error NoSuchConnection(const std::string& name) {
  return SqlError(sqlstate::kUnknownObject,
                  "there is no external connection " + Abbreviate(name, 100),
                  "SHOW EXTERNAL CONNECTIONS lists them, and CREATE EXTERNAL CONNECTION adds one");
}

}  // namespace tidemark
