#include "sink/iceberg/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "sink/storage/s3_client.h"
#include "sink/storage/storage_sinks.h"

namespace tidemark::iceberg {
namespace {

namespace fs = std::filesystem;

constexpr size_t kClientsMax = 8;
constexpr size_t kTablesAtOnce = 32;

class LocalOutput final : public Files::Output {
 public:
  LocalOutput(StagedFile file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

  Status Write(std::string_view bytes) override { return file_.Write(bytes); }

  Result<bool> Close() override {
    TM_ASSIGN(const bool is_new, file_.Publish(path_));
    TM_TRY(SyncParent(path_));
    return is_new;
  }

 private:
  StagedFile file_;
  const std::string path_;
};

Error CannotRead(const std::string& path, int cause) {
  Error error = SystemError("cannot read " + path, cause);
  if (cause != ENOENT) return error;
  error.remedy = "if no other engine has just replaced it, restore it";
  error.retry = Retry::kWithBackoff;
  return error;
}

// The URI's own keys come first. This process's credentials never go where only a catalog says.
void AddVendedAccess(const Properties& access, Uri& uri) {
  const auto take = [&](const char* parameter, const char* property) {
    const auto found = access.find(property);
    if (found != access.end()) uri.parameters.emplace(parameter, found->second);
  };
  if (!uri.Find("AWS_ACCESS_KEY_ID") && !uri.Find("AWS_PROFILE") && !uri.Find("AUTH") &&
      !uri.Find("ASSUME_ROLE")) {
    take("AWS_ACCESS_KEY_ID", "s3.access-key-id");
    take("AWS_SECRET_ACCESS_KEY", "s3.secret-access-key");
    take("AWS_SESSION_TOKEN", "s3.session-token");
  }
  if (uri.Find("AWS_ACCESS_KEY_ID")) take("AWS_ENDPOINT", "s3.endpoint");
  take("AWS_REGION", "s3.region");
  take("AWS_REGION", "client.region");
}

}  // namespace

Result<std::shared_ptr<S3Client>> Storage::ClientFor(const std::string& bucket,
                                                     const Properties& access) {
  Uri uri = config_.BucketUri(bucket);
  AddVendedAccess(access, uri);
  std::string key = bucket;
  for (const auto& [name, value] : uri.parameters) key.append(1, '\0').append(value);
  if (const auto found = clients_.find(key); found != clients_.end()) return found->second;
  TM_ASSIGN(S3Config config, S3Config::Read(uri));
  if (clients_.size() == kClientsMax) clients_.clear();
  return clients_[key] = std::make_shared<S3Client>(std::move(config));
}

Status Storage::ForEach(size_t count, const std::function<Status(size_t index)>& work) {
  return turns_.Run(count, clients_.empty() ? 1 : kTablesAtOnce, work);
}

// Spools a file, and gets the credentials only in Close, since they may expire meanwhile.
class Files::BucketOutput final : public Output {
 public:
  BucketOutput(Files& files, std::string location)
      : files_(files), location_(std::move(location)), contents_(files.storage_.space_) {}

  Status Write(std::string_view bytes) override { return contents_.Append(bytes); }

  Result<bool> Close() override {
    TM_ASSIGN(const Place place, files_.Locate(location_));
    Storage& storage = files_.storage_;
    return storage.turns_.Await(
        [&] { return place.bucket->Put(place.path, contents_, storage.uploads_, storage.stop_); });
  }

 private:
  Files& files_;
  const std::string location_;
  Spool contents_;
};

Result<Files::Place> Files::Locate(std::string_view location) {
  if (storage_.stop_.stop_requested()) return Stopped();
  std::string_view rest = location;
  if (ConsumePrefix(rest, "s3://") || ConsumePrefix(rest, "s3a://")) {
    static const Properties none;
    TM_ASSIGN(const Properties* access, access_ ? access_() : &none);
    const size_t slash = std::min(rest.find('/'), rest.size());
    TM_ASSIGN(auto client, storage_.ClientFor(std::string(rest.substr(0, slash)), *access));
    return Place{std::move(client), std::string(rest.substr(std::min(slash + 1, rest.size())))};
  }
  if (!ConsumePrefix(rest, "file://")) ConsumePrefix(rest, "file:");
  if (!rest.starts_with('/')) {
    return Error{"a table has files at " + Abbreviate(location, 200),
                 "use a warehouse in S3, or in local files"};
  }
  Uri uri{.scheme = "file", .path = std::string(rest)};
  const std::optional<std::string>& files_dir = storage_.config_.files_dir;
  if (Status confined = files_dir ? ConfineFiles(uri, {}, *files_dir) : Status(); !confined) {
    confined.error().remedy = "keep the warehouse in the server's --files-dir, or in S3";
    return confined.error();
  }
  return Place{nullptr, std::move(uri.path)};
}

Result<std::unique_ptr<Files::Output>> Files::Create(const std::string& location) {
  TM_ASSIGN(Place place, Locate(location));
  if (place.bucket != nullptr) return std::make_unique<BucketOutput>(*this, location);
  const std::string directory = fs::path(place.path).parent_path();
  TM_TRY(CreateDirectories(directory));
  TM_ASSIGN(StagedFile file, StagedFile::Create(directory, "tidemark"));
  return std::make_unique<LocalOutput>(std::move(file), std::move(place.path));
}

Result<bool> Files::WriteIfAbsent(const std::string& location, std::string_view bytes) {
  TM_ASSIGN(const Place place, Locate(location));
  if (place.bucket != nullptr)
    return storage_.turns_.Await(
        [&] { return place.bucket->PutExclusively(place.path, bytes, storage_.stop_); });
  TM_ASSIGN(const auto output, Create(location));
  TM_TRY(output->Write(bytes));
  return output->Close();
}

Status Files::Write(const std::string& location, std::string_view bytes) {
  TM_ASSIGN(const Place place, Locate(location));
  if (place.bucket != nullptr)
    return storage_.turns_.Await(
        [&] { return place.bucket->Replace(place.path, bytes, storage_.stop_); });
  TM_TRY(WriteIfAbsent(location, bytes));
  return {};
}

Status Files::Replace(const std::string& location, std::string_view bytes) {
  TM_ASSIGN(const Place place, Locate(location));
  if (place.bucket != nullptr) return Write(location, bytes);
  const fs::path path = place.path;
  const fs::path next = path.parent_path() / (".tidemark-" + RandomHex(16) + ".tmp");
  TM_TRY(Write(next, bytes));
  // Hadoop would check the new contents against its checksum of the old ones.
  unlink((path.parent_path() / ("." + path.filename().native() + ".crc")).c_str());
  if (rename(next.c_str(), path.c_str()) == 0) return {};
  const int cause = errno;
  return SystemError("cannot replace " + place.path, cause);
}

Result<std::string> Files::Read(const std::string& location, uint64_t offset, size_t size) {
  TM_ASSIGN(const Place place, Locate(location));
  if (place.bucket != nullptr)
    return storage_.turns_.Await(
        [&] { return place.bucket->Get(place.path, offset, size, storage_.stop_); });
  std::string bytes(size, '\0');
  const FileDescriptor file(open(place.path.c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t got =
      file.is_open() ? pread(file.get(), bytes.data(), size, static_cast<off_t>(offset)) : -1;
  if (got < 0) return CannotRead(place.path, errno);
  bytes.resize(got);
  return bytes;
}

Result<std::string> Files::ReadAll(const std::string& location) {
  TM_ASSIGN(const Place place, Locate(location));
  if (place.bucket != nullptr)
    return storage_.turns_.Await([&] { return place.bucket->GetAll(place.path, storage_.stop_); });
  TM_ASSIGN(auto bytes, ReadFile(place.path));
  if (!bytes) return CannotRead(place.path, ENOENT);
  return *std::move(bytes);
}

Result<std::vector<std::string>> Files::List(const std::string& directory,
                                             const std::string& prefix) {
  TM_ASSIGN(const Place place, Locate(directory));
  std::vector<std::string> names;
  if (place.bucket != nullptr) {
    TM_ASSIGN(const auto sizes, storage_.turns_.Await([&] {
      return place.bucket->List("", storage_.stop_, place.path + "/" + prefix, true);
    }));
    for (const auto& [path, size] : sizes) names.push_back(path.substr(place.path.size() + 1));
    return names;
  }
  std::error_code problem;
  for (fs::directory_iterator entry(place.path, problem), end; entry != end;
       entry.increment(problem)) {
    std::string name = entry->path().filename();
    if (name.starts_with(prefix)) names.push_back(std::move(name));
  }
  if (!problem || problem.value() == ENOENT) return names;
  return SystemError("cannot list " + place.path, problem.value());
}

Status Files::Remove(const std::string& location) {
  TM_ASSIGN(const Place place, Locate(location));
  if (place.bucket != nullptr)
    return storage_.turns_.Await([&] { return place.bucket->Remove(place.path, storage_.stop_); });
  if (unlink(place.path.c_str()) == 0 || errno == ENOENT) return {};
  const int cause = errno;
  return SystemError("cannot remove " + place.path, cause);
}

}  // namespace tidemark::iceberg
