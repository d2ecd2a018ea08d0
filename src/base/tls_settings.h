#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/uri.h"

namespace tidemark {

// The TLS parameters of a URI. Each string holds the contents of a PEM file, or is empty.
struct TlsSettings {
  static constexpr std::array<std::string_view, 4> kParameters{
      "ca_cert", "client_cert", "client_key", "insecure_tls_skip_verify"};

  std::string ca;
  std::string certificate;
  std::string key;
  bool skips_verification = false;

  static Result<TlsSettings> Read(const Uri& uri);
  // As above, but refuses every TLS parameter unless `url` is an HTTPS URL.
  static Result<TlsSettings> Read(const Uri& uri, std::string_view url);
};

}  // namespace tidemark
