#include "sink/iceberg/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/http.h"
#include "row/names.h"
#include "sink/iceberg/iceberg_sink.h"
#include "sink/storage/s3_config.h"
#include "sink/storage/storage_sinks.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace iceberg {
namespace {

// ConfineIceberg sets this parameter, whatever the user has written.
constexpr const char* kFilesDirParameter = "\nfiles_dir";

bool NamesCatalog(const Uri& uri) { return uri.scheme.find("http") != std::string::npos; }
bool NamesDirectory(const Uri& uri) { return uri.scheme.ends_with("file"); }

Status CheckNames(Uri uri) {
  uri.parameters.erase(kFilesDirParameter);
  std::vector<std::string_view> known{"existing_rows", "expire_after", "file_size",
                                      "format_version", "namespace_prefix"};
  if (NamesDirectory(uri)) {
    known.emplace_back("shared");
    TM_TRY(uri.Flag("shared", false));
  } else {
    std::ranges::copy(S3Config::Parameters(), std::back_inserter(known));
    known.insert(known.end(), TlsSettings::kParameters.begin(), TlsSettings::kParameters.end());
  }
  if (NamesCatalog(uri)) {
    known.insert(known.end(), {"warehouse", "token", "client_id", "client_secret", "token_url",
                               "scope", "sigv4_service"});
  }
  return uri.CheckParameters(known);
}

Result<std::string> ReadLocation(const Uri& uri) {
  const std::string path = (std::filesystem::path(uri.path) / "").lexically_normal().parent_path();
  const std::string below = path == "/" ? "" : path;
  if (NamesCatalog(uri)) {
    std::string url = fmt::format("{}://{}{}", uri.scheme.substr(uri.scheme.rfind('-') + 1),
                                  uri.authority, PercentEncode(below, "/:"));
    if (uri.authority.find_first_of("@/?#%\\") == std::string::npos && IsHttpUrl(url)) return url;
    return Error{"the catalog's address is not valid",
                 "write iceberg-https://host/path, with any token or client_id as a parameter"};
  }
  if (!NamesDirectory(uri)) return "s3://" + uri.authority + below;
  if ((uri.authority.empty() || uri.authority == "localhost") && !below.empty())
    return "file://" + below;
  return Error{"Iceberg tables in files need an absolute path on this machine",
               "write iceberg-file:///var/lib/lake, with three slashes"};
}

// Letters outside ASCII stay, unless the name needs an escape anyway.
std::string EscapeName(const std::string& name) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_' || c == '-' || (c & 0x80) != 0;
  };
  const bool looks_escaped = name.find("_u0") != std::string::npos;
  return std::ranges::all_of(name, is_plain) && !looks_escaped ? name : EscapeAvroName(name);
}

}  // namespace

Result<Config> Config::Read(const Uri& uri) {
  TM_TRY(CheckNames(uri));
  Config config{
      .uri = uri, .has_catalog = NamesCatalog(uri), .files_dir = uri.Find(kFilesDirParameter)};
  TM_ASSIGN(config.location, ReadLocation(uri));
  TM_ASSIGN(config.existing_rows, ReadExistingRows(uri));
  if (const auto version = uri.Find("format_version")) {
    if (version != "2" && version != "3")
      return Error{"format_version cannot be '" + Abbreviate(*version, 40) + "'", "use 2 or 3"};
    config.format_version = version == "2" ? 2 : 3;
  }
  if (const auto size = uri.Find("file_size")) {
    const auto bytes = ParseBytes(*size);
    if (!bytes) return bytes.error().In("file_size");
    config.file_bytes = *bytes;
  }
  if (const auto age = uri.Find("expire_after")) {
    const auto duration = ParseDuration(*age);
    if (!duration) return duration.error().In("expire_after");
    config.expire_after = *duration;
  }
  return config;
}

TableName Config::NameOf(const TablePath& path) const {
  return {EscapeName(uri.Find("namespace_prefix").value_or("") + path.schema),
          EscapeName(path.name)};
}

Uri Config::BucketUri(const std::string& bucket) const {
  Uri of_bucket{.scheme = "s3", .authority = bucket};
  const auto copy = [&](std::string_view name) {
    if (const auto value = uri.Find(name)) of_bucket.parameters.emplace(name, *value);
  };
  std::ranges::for_each(S3Config::Parameters(), copy);
  // With a catalog, the TLS settings also serve the bucket only if the URI names its endpoint: the
  // catalog's certificate authority would not vouch for Amazon.
  const std::string endpoint = uri.Find("AWS_ENDPOINT").value_or("http:");
  if (!has_catalog || !endpoint.starts_with("http:"))
    std::ranges::for_each(TlsSettings::kParameters, copy);
  return of_bucket;
}

}  // namespace iceberg

SinkAddress IcebergAddressOf(const Uri& uri) {
  return {.is_on_one_machine =
              iceberg::NamesDirectory(uri) && !uri.Flag("shared", false).value_or(true),
          .topic_for = nullptr};
}

Status ConfineIceberg(Uri& uri, const SinkContext& context, const std::string& files_dir) {
  uri.parameters.insert_or_assign(iceberg::kFilesDirParameter, files_dir);
  if (!iceberg::NamesDirectory(uri)) return {};
  Status confined = ConfineFiles(uri, context, files_dir);
  if (!confined && confined.error().sqlstate == sqlstate::kNoPrivilege)
    confined.error().remedy = "name a directory there, or start it with --files-dir";
  return confined;
}

Status GuardIcebergCredentials(const Uri& uri) {
  if (iceberg::NamesDirectory(uri)) return {};
  TM_TRY(CheckAwsCredentialsStay(iceberg::Config{.uri = uri}.BucketUri("bucket")));
  if (!uri.Find("sigv4_service") || uri.Find("AWS_ACCESS_KEY_ID")) return {};
  const std::vector<std::string_view> labels = Split(uri.authority, '.');
  if (uri.scheme.ends_with("https") && labels.size() == 4 && labels[2] == "amazonaws" &&
      labels[3] == "com" && (labels[0] == "glue" || labels[0] == "s3tables") &&
      labels[1].find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") ==
          std::string_view::npos &&
      !labels[1].starts_with("s3") && std::ranges::count(labels[1], '-') >= 2)
    return {};
  return SqlError(sqlstate::kNoPrivilege,
                  "the server's AWS credentials sign only for Amazon's own catalogs",
                  "give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the URI");
}

}  // namespace tidemark
