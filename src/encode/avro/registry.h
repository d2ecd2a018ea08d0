#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "base/http.h"

namespace tidemark {

struct RegisteredSchema {
  const std::string* text = nullptr;  // Owned by the registry, which keeps one copy of each text.
  std::string frame;  // The bytes that start each message. Empty if there is no server.
};

// Keeps a feed's Avro schemas, and registers them with a server that has Confluent's API. Any
// number of threads may use it. A registration that fails is tried again by the next call.
class SchemaRegistry {
 public:
  // Checks `url` and reaches the server. With an empty `url`, schemas are only kept in memory.
  static Result<std::shared_ptr<SchemaRegistry>> Open(const std::string& url,
                                                      const std::stop_token& stop);

  Result<RegisteredSchema> Register(const std::string& subject, std::string schema,
                                    const std::stop_token& stop);

  // Fetches the schema whose id is in a message's frame. Open must have been given a URL.
  Result<std::string> Fetch(uint32_t id, const std::stop_token& stop);

 private:
  Result<HttpResponse> Send(HttpRequest request, const std::stop_token& stop);
  Result<std::string> FetchFrame(const std::string& subject, const std::string& schema,
                                 const std::stop_token& stop);

  std::string url_;
  std::mutex mutex_;
  std::optional<HttpClient> client_;
  std::set<std::string> schemas_;
  // By subject and schema.
  std::map<std::pair<std::string, const std::string*>, std::string> frames_;
};

}  // namespace tidemark
