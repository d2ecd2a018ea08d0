#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/uri.h"

namespace tidemark {

// What a URI says about TLS. The texts are PEM files, or empty.
struct TlsSettings {
  static constexpr std::array<std::string_view, 4> kParameters{
      "ca_cert", "client_cert", "client_key", "insecure_tls_skip_verify"};

  std::string ca;
  std::string certificate;
  std::string key;
  bool skips_verification = false;

  static Result<TlsSettings> Read(const Uri& uri);
  // Refuses them all if `url` is not one for HTTPS.
  static Result<TlsSettings> Read(const Uri& uri, std::string_view url);
};

}  // namespace tidemark
