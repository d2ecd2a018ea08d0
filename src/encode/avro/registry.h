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
  const std::string* text = nullptr;  // It lasts as long as the registry, which has it once.
  std::string frame;                  // What a message starts with. Empty if there is no server.
};

// A feed's Avro schemas, and a client for a server with Confluent's API. For any number of threads.
class SchemaRegistry {
 public:
  // Checks `url` and reaches the server. With an empty one, schemas are only kept.
  static Result<std::shared_ptr<SchemaRegistry>> Open(const std::string& url,
                                                      const std::stop_token& stop);

  Result<RegisteredSchema> Register(const std::string& subject, std::string schema,
                                    const std::stop_token& stop);

  // The schema that a message's frame names. It needs a server.
  Result<std::string> Fetch(uint32_t id, const std::stop_token& stop);

 private:
  Result<HttpResponse> Send(HttpRequest request, const std::stop_token& stop);
  Result<std::string> FetchFrame(const std::string& subject, const std::string& schema,
                                 const std::stop_token& stop);

  std::string url_;
  std::mutex mutex_;
  std::optional<HttpClient> client_;
  std::set<std::string> schemas_;
  std::map<std::pair<std::string, const std::string*>, std::string> frames_;  // By subject too.
};

}  // namespace tidemark
