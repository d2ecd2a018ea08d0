#pragma once

#include "server/instance.h"
#include "server/wire/login.h"
#include "web/api.h"
#include "web/probes.h"

namespace tidemark::web {

struct Access {
  Reloaded<server::Password> password;
  bool requires_tls = false;  // Applies to every route that needs the password.
};

// Answers all of a server's routes: the probes, the API and the console. Any number of threads may
// call Answer. `instance` must outlive the site.
class Site {
 public:
  Site(server::Instance& instance, Access access);

  Response Answer(const Request& request, const std::stop_token& stop);

 private:
  std::optional<Response> Guard(const Request& request) const;

  const Access access_;
  const Observed observed_;
  Api api_;
};

}  // namespace tidemark::web
