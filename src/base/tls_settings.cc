#include "base/tls_settings.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

namespace tidemark {
namespace {

Status ReadPem(const Uri& uri, std::string_view name, std::string& pem) {
  const auto encoded = uri.Find(name);
  if (!encoded) return {};
  if (!absl::Base64Unescape(*encoded, &pem)) pem = *encoded;
  if (pem.find("-----BEGIN") == std::string::npos) {
    return Error{fmt::format("the parameter {} is not a PEM file in base64", name),
                 "give it the output of base64 -w0 FILE.pem, or, where variables are read, "
                 "${file:FILE.pem}"};
  }
  return {};
}

}  // namespace

Result<TlsSettings> TlsSettings::Read(const Uri& uri) {
  if (uri.Find("client_cert").has_value() != uri.Find("client_key").has_value()) {
    return Error{"client_cert and client_key go together", "give both or neither"};
  }
  TlsSettings tls;
  TM_TRY(ReadPem(uri, "ca_cert", tls.ca));
  TM_TRY(ReadPem(uri, "client_cert", tls.certificate));
  TM_TRY(ReadPem(uri, "client_key", tls.key));
  TM_ASSIGN(tls.skips_verification, uri.Flag("insecure_tls_skip_verify", false));
  return tls;
}

Result<TlsSettings> TlsSettings::Read(const Uri& uri, std::string_view url) {
  for (const std::string_view name : kParameters) {
    if (!uri.Find(name) || url.starts_with("https:")) continue;
    return Error{fmt::format("the parameter {} is for HTTPS", name), "use https, or remove it"};
  }
  return Read(uri);
}

}  // namespace tidemark
