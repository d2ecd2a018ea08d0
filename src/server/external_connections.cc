#include "server/external_connections.h"

#include <fmt/core.h>

#include "base/http.h"
#include "base/utf8.h"
#include "base/variables.h"
#include "sink/registry.h"
#include "sql/sqlstate.h"

namespace tidemark::server {
namespace {

using ConnectionAction = sql::ast::ControlConnection::Action;

constexpr size_t kConnectionNameBytesMax = 100;
constexpr size_t kConnectionUriBytesMax = 64 * kKiB;
constexpr size_t kExternalConnectionsMax = 1000;

Error ConnectionExists(const std::string& name) {
  return SqlError(sqlstate::kDuplicateObject,
                  fmt::format("the external connection {} already exists", name),
                  "give another name, or write ALTER EXTERNAL CONNECTION");
}

// A connection is a sink, or else a schema registry.
Status CheckConnection(const std::string& name, const std::string& uri) {
  if (name.empty() || name.size() > kConnectionNameBytesMax || PercentEncode(name) != name) {
    return SqlError(sqlstate::kBadParameterValue, "that cannot be an external connection's name",
                    fmt::format("use up to {} letters, digits, dots, hyphens and underscores",
                                kConnectionNameBytesMax));
  }
  if (uri.size() > kConnectionUriBytesMax || !IsUtf8(uri) || NamesConnection(uri)) {
    return SqlError(sqlstate::kBadParameterValue, "that cannot be an external connection's URI",
                    "give that of a sink or a schema registry itself, in up to 64KB of UTF-8");
  }
  if (!IsHttpUrl(uri)) TM_TRY(ChooseSink(uri));
  return {};
}

}  // namespace

Status ExternalConnections::Declare(const sql::ast::ControlConnection& creation) {
  TM_ASSIGN(const std::string uri, Expand(creation.uri, Escaping::kUri));
  TM_TRY(CheckConnection(creation.name, uri));
  const bool is_new = declared_.emplace(creation.name, creation.uri).second;
  return is_new || creation.is_optional ? Status() : ConnectionExists(creation.name);
}

Result<ExternalConnection> ExternalConnections::Find(const std::string& name) const {
  if (declared_.contains(name)) return ExternalConnection{declared_.at(name), true};
  TM_ASSIGN(const Connections created, store_ == nullptr ? Connections() : store_->Read());
  if (!created.contains(name)) return NoSuchConnection(name);
  return ExternalConnection{created.at(name)};
}

Result<std::map<std::string, ExternalConnection>> ExternalConnections::List(
    const std::stop_token& stop) const {
  TM_TRY(store_->Sync(stop));
  TM_ASSIGN(const Connections created, store_->Read());
  std::map<std::string, ExternalConnection> all;
  for (const auto& [name, uri] : created) all[name] = {uri};
  for (const auto& [name, uri] : declared_) all[name] = {uri, true};
  return all;
}

Result<bool> ExternalConnections::Apply(const sql::ast::ControlConnection& control,
                                        const Reach& reach, const std::stop_token& stop) const {
  const std::string& name = control.name;
  const bool creates = control.action == ConnectionAction::kCreate;
  if (!creates && declared_.contains(name)) {
    return SqlError(sqlstate::kNoPrivilege,
                    fmt::format("the file of --feeds declares the connection {}", name),
                    "change that file, and restart the server");
  }
  // Returns whether there is something to do.
  const auto applies = [&](bool exists) -> Result<bool> {
    if (exists != creates || control.is_optional) return exists != creates;
    return creates ? ConnectionExists(name) : NoSuchConnection(name);
  };
  TM_ASSIGN(const auto known, List(stop));
  TM_ASSIGN(bool is_done, applies(known.contains(name)));
  if (!is_done) return false;
  if (control.action != ConnectionAction::kDrop) {
    TM_TRY(CheckConnection(name, control.uri));
    if (!IsHttpUrl(control.uri)) TM_TRY(reach(control.uri));
  }
  const auto change = [&](Connections& connections) -> Status {
    TM_ASSIGN(is_done, applies(connections.contains(name)));
    if (is_done) connections[name] = control.uri;
    if (control.action == ConnectionAction::kDrop) connections.erase(name);
    if (connections.size() <= kExternalConnectionsMax) return {};
    return SqlError(sqlstate::kLimitExceeded,
                    fmt::format("there are {} external connections", kExternalConnectionsMax),
                    "drop those that no job uses");
  };
  TM_TRY(store_->Update(change, stop));
  return is_done;
}

}  // namespace tidemark::server
