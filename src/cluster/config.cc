#include "cluster/config.h"

#include <fmt/core.h>

#include "base/http.h"
#include "base/text.h"
#include "base/variables.h"

namespace tidemark::cluster {
namespace {

constexpr size_t kNameBytesMax = 100;
constexpr size_t kKeyBytesMin = 32;

Error Malformed(std::string cause) {
  return {std::move(cause), "write etcd://[USER:PASSWORD@]HOST:PORT[,HOST:PORT...]/NAME"};
}

Status ReadAuthority(std::string_view authority, Config& config, Secrets& secrets) {
  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    const size_t colon = authority.find(':');
    if (colon == 0 || colon > at) return Malformed("a user and a password go together");
    secrets.user = authority.substr(0, colon);
    secrets.password = authority.substr(colon + 1, at - colon - 1);
    authority.remove_prefix(at + 1);
  }
  for (const std::string_view endpoint : Split(authority, ',')) {
    const size_t colon = endpoint.rfind(':');
    // The error does not quote the endpoint, which may be part of a password that has a slash.
    if (colon == std::string_view::npos || !ParseNumber<uint16_t>(endpoint.substr(colon + 1)) ||
        !IsHttpUrl(fmt::format("http://{}/", endpoint))) {
      return Malformed("an address is not HOST:PORT");
    }
    config.endpoints.emplace_back(endpoint);
  }
  return config.endpoints.empty() ? Malformed("it names no host") : Status();
}

Result<Config> Read(std::string_view text, Secrets& secrets) {
  if (!Lowercase(text).starts_with("etcd://")) return Malformed("it is not an etcd:// URI");
  TM_ASSIGN(const Uri uri, Uri::Parse(text));
  Config config;
  TM_TRY(ReadAuthority(uri.authority, config, secrets));
  config.name = uri.path.empty() ? "" : uri.path.substr(1);
  if (config.name.empty() || config.name.size() > kNameBytesMax ||
      PercentEncode(config.name) != config.name) {
    return Malformed(
        fmt::format("it needs a name of up to {} letters, digits, dots, hyphens and underscores",
                    kNameBytesMax));
  }
  std::vector<std::string_view> known(TlsSettings::kParameters.begin(),
                                      TlsSettings::kParameters.end());
  known.insert(known.end(), {"tls_enabled", "compact"});
  TM_TRY(uri.CheckParameters(known));
  TM_ASSIGN(config.compacts, uri.Flag("compact", true));
  TM_ASSIGN(config.uses_tls, uri.Flag("tls_enabled", false));
  for (const std::string_view name : TlsSettings::kParameters) {
    if (!uri.Find(name) || config.uses_tls) continue;
    return Error{fmt::format("the parameter {} is for TLS", name),
                 "add tls_enabled=true, or remove it"};
  }
  TM_ASSIGN(secrets.tls, TlsSettings::Read(uri));
  return config;
}

Result<Config> ReadWithFiles(std::string_view written) {
  const auto fill = std::bind_front(ExpandFiles, std::string(written), Escaping::kUri);
  const auto secrets_in = [](const std::string& text) -> Result<Secrets> {
    Secrets secrets;
    TM_TRY(Read(text, secrets));
    return secrets;
  };
  TM_ASSIGN(const std::string text, fill());
  Secrets unused;
  TM_ASSIGN(Config config, Read(text, unused));
  TM_ASSIGN(config.secrets, Reloaded<Secrets>::Load("a secret of --cluster", fill, secrets_in));
  return config;
}

}  // namespace

Result<Config> Config::Parse(std::string_view uri, const std::optional<std::string>& key) {
  TM_ASSIGN(std::string filled_key, ExpandFiles(key.value_or(""), Escaping::kNone));
  if (key && filled_key.size() < kKeyBytesMin) {
    return Error{fmt::format("TIDEMARK_CLUSTER_KEY has fewer than {} characters", kKeyBytesMin),
                 "give it the output of: openssl rand -hex 32"};
  }
  Result<Config> config = ReadWithFiles(uri);
  if (!config) return config.error().In("--cluster");
  config->key = std::move(filled_key);
  return config;
}

}  // namespace tidemark::cluster
