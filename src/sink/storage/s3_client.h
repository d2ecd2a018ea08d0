#pragma once

#include "base/spool.h"
#include "base/text.h"
#include "sink/storage/s3_config.h"

namespace tidemark {

// Writes and reads objects below one prefix. It retries what may pass a few times. For one thread
// at a time.
class S3Client {
 public:
  explicit S3Client(S3Config config) : config_(std::move(config)), http_(config_.http) {}

  const S3Config& config() const { return config_; }

  // Checks the bucket and the credentials, which need not have the right to list.
  Status Reach(const std::stop_token& stop);
  // Checks the right to write, and leaves no object.
  Status TryWriting(const std::string& name, const std::stop_token& stop);
  // False if another object has that name. A large one goes in parts, each read into `memory`.
  Result<bool> Put(const std::string& name, const Spool& contents, Monitor& memory,
                   const std::stop_token& stop);

  // The sizes of one page of objects, by their names. None only at the end.
  Result<std::map<std::string, uint64_t>> List(const std::string& after,
                                               const std::stop_token& stop);
  // `size` is not zero.
  Result<std::string> Get(const std::string& name, uint64_t offset, size_t size,
                          const std::stop_token& stop);

 private:
  std::string UrlOf(const std::string& name) const;
  // To create an object.
  std::vector<std::string> ObjectHeaders() const;
  Result<HttpResponse> Send(HttpRequest request, const std::stop_token& stop);
  Result<bool> SendIfAbsent(const std::string& url, HttpRequest request,
                            const std::stop_token& stop);
  Result<bool> IsOurs(const std::string& url, const std::stop_token& stop);
  // Returns the upload's id, as a parameter.
  Result<std::string> BeginUpload(const std::string& url, const std::stop_token& stop);
  Result<bool> UploadParts(const std::string& url, const std::string& upload, const Spool& contents,
                           size_t part_bytes, const std::stop_token& stop);
  void AbortUpload(const std::string& url, const std::string& upload, const std::stop_token& stop);
  Error ErrorOf(const HttpResponse& response) const;
  Error ReadingError(const HttpResponse& response) const;

  const S3Config config_;
  HttpClient http_;
  const std::string writer_ = RandomHex(16);  // In the metadata of its objects.
  bool has_conditions_ = true;                // Some servers lack If-None-Match.
  bool has_object_lock_ = false;
};

}  // namespace tidemark
