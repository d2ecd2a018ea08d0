#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidemark {

// The URIs of external connections, with their secrets, by name.
using Connections = std::map<std::string, std::string>;

// Keeps the connections that clients have created. For any number of threads.
class ConnectionStore {
 public:
  using Change = std::function<Status(Connections& connections)>;

  virtual ~ConnectionStore() = default;

  // Asks no other process, and so may lag behind a change that another has made.
  virtual Result<Connections> Read() = 0;
  // Waits until Read has every change so far.
  virtual Status Sync(const std::stop_token& /*stop*/) { return {}; }
  // Saves all of the change or none, durably. `change` may be called more than once.
  virtual Status Update(const Change& change, const std::stop_token& stop) = 0;
};

std::unique_ptr<ConnectionStore> MakeConnectionFile(std::string path);

std::string SerializeConnections(const Connections& connections);
// Refuses a damaged text, and one in a newer format.
Result<Connections> ParseConnections(std::string_view stored);

Error NoSuchConnection(const std::string& name);

}  // namespace tidemark
