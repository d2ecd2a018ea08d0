#pragma once

#include "server/instance.h"
#include "web/history.h"
#include "web/http_server.h"

namespace tidemark::web {

// Answers the routes below /api/, for requests that have the password. For any number of threads.
// `instance` must outlive it.
class Api {
 public:
  explicit Api(server::Instance& instance) : instance_(instance), history_(instance.jobs()) {}

  Response Answer(const Request& request, const std::stop_token& stop);

 private:
  Result<Response> Get(std::string_view path, const std::stop_token& stop);
  Result<Response> Post(std::string_view path, const Request& request, const std::stop_token& stop);
  // `step` is what follows the job's id or name in the path.
  Result<Response> PostToJob(int64_t id, std::string_view step, const Request& request,
                             const std::stop_token& stop);
  Result<Response> ShowJob(int64_t id, int status = 200);

  server::Instance& instance_;
  const History history_;
};

}  // namespace tidemark::web
