#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "sink/storage/storage_sinks.h"
#include "sql/sqlstate.h"

// Where a storage sink's URI points, and where a server allows it to point.
namespace tidemark {
namespace {

namespace fs = std::filesystem;

// Returns the absolute path, with links followed as far as the path exists.
Result<fs::path> RealPath(const std::string& path) {
  std::error_code problem;
  const fs::path absolute = fs::absolute(path, problem).lexically_normal();
  const fs::path real = problem ? absolute : fs::weakly_canonical(absolute, problem);
  if (problem) return SystemError("cannot use the path " + Abbreviate(path, 200), problem.value());
  return (real / "").parent_path();
}

SinkAddress StorageAddressOf(const Uri& uri, std::string_view bucket) {
  return {.topic_prefix = uri.Find("topic_prefix").value_or(""),
          .exclusive_place = fmt::format("{}\n{}\n{}\n{}", uri.scheme, bucket,
                                         fs::path(uri.path + "/").lexically_normal().native(),
                                         uri.Find("AWS_ENDPOINT").value_or("")),
          .topic_for = nullptr};
}

}  // namespace

SinkAddress S3AddressOf(const Uri& uri) { return StorageAddressOf(uri, uri.authority); }

SinkAddress FileAddressOf(const Uri& uri) {
  SinkAddress address = StorageAddressOf(uri, "");
  address.is_on_one_machine = !uri.Flag("shared", false).value_or(true);
  return address;
}

Status ConfineFiles(Uri& uri, const SinkContext& /*context*/, const std::string& files_dir) {
  if (files_dir.empty()) {
    return SqlError(sqlstate::kUnsupported, "the job's worker has no --files-dir",
                    "give every worker the same one, on a file system that they share");
  }
  const bool is_relative = uri.scheme.ends_with("nodelocal");
  TM_ASSIGN(const fs::path root, RealPath(files_dir));
  if (!is_relative && uri.path.empty()) return {};  // OpenFileSink refuses an empty path.
  TM_ASSIGN(const fs::path path, RealPath(is_relative ? root.native() + uri.path : uri.path));
  if (std::ranges::mismatch(root, path).in1 != root.end()) {
    return SqlError(sqlstate::kNoPrivilege,
                    fmt::format("this server's file sinks stay below {}", root.native()),
                    "write nodelocal://1/NAME for a directory there, or start it with --files-dir");
  }
  uri.path = path;
  return {};
}

}  // namespace tidemark
