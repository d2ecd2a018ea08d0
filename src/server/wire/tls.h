#pragma once

#include <memory>
#include <string>

#include "base/reloaded.h"

struct ssl_ctx_st;

namespace tidemark::server {

// Holds the server's certificate and key, with which sockets accept TLS 1.2 and later.
class TlsContext {
 public:
  static Result<Reloaded<TlsContext>> Watch(const std::string& certificate_path,
                                            const std::string& key_path);

  ssl_ctx_st* get() const { return context_.get(); }
  // The channel binding that ties a login to this certificate: RFC 5929's tls-server-end-point.
  // Empty if the certificate's signature does not use a single digest algorithm.
  const std::string& binding() const { return binding_; }

 private:
  TlsContext();

  static Result<TlsContext> Load(const std::string& certificate_path, const std::string& key_path);

  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
  std::string binding_;
};

}  // namespace tidemark::server
