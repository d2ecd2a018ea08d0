#pragma once

#include <atomic>
#include <mutex>

#include "base/http.h"
#include "base/spool.h"
#include "base/text.h"
#include "sink/storage/s3_config.h"

namespace tidemark {

// Writes and reads the S3 objects below one prefix. Retries a request a few times if its failure
// may be transient. For any number of threads.
class S3Client {
 public:
  explicit S3Client(S3Config config) : config_(std::move(config)) {}

  const S3Config& config() const { return config_; }

  // Checks that the bucket exists and the credentials are valid. Needs no right to list objects.
  Status Reach(const std::stop_token& stop);
  // Checks the right to write, and leaves no object.
  Status TryWriting(const std::string& name, const std::stop_token& stop);
  // Creates an object. Returns false if another object already has that name. A large object is
  // uploaded in parts, several at once. Each part waits for room in `memory`.
  Result<bool> Put(const std::string& name, const Spool& contents, Monitor& memory,
                   const std::stop_token& stop);
  // As Put, for a small object. Fails if the server cannot tell two writers at once apart.
  Result<bool> PutExclusively(const std::string& name, std::string_view contents,
                              const std::stop_token& stop);
  // Creates a small object, or replaces it.
  Status Replace(const std::string& name, std::string_view contents, const std::stop_token& stop);
  // A missing object is no error.
  Status Remove(const std::string& name, const std::stop_token& stop);

  // Returns the names and sizes of one page of the objects that follow `after`, and start with
  // `start`. The result is empty only at the end of the listing. With `is_whole`, it has all pages.
  Result<std::map<std::string, uint64_t>> List(const std::string& after,
                                               const std::stop_token& stop,
                                               const std::string& start = "",
                                               bool is_whole = false);
  Result<std::string> GetAll(const std::string& name, const std::stop_token& stop);
  // Reads `size` bytes of an object, from `offset`. `size` must not be zero.
  Result<std::string> Get(const std::string& name, uint64_t offset, size_t size,
                          const std::stop_token& stop);

 private:
  std::string UrlOf(const std::string& name) const;
  // The headers of a request that creates an object.
  std::vector<std::string> ObjectHeaders() const;
  std::unique_ptr<HttpClient> TakeConnection();
  Result<HttpResponse> Send(HttpRequest request, const std::stop_token& stop);
  Result<bool> SendIfAbsent(const std::string& url, HttpRequest request,
                            const std::stop_token& stop);
  Result<bool> IsOurs(const std::string& url, const std::stop_token& stop);
  // Starts a multipart upload, and returns the query parameter that names it: uploadId=ID.
  Result<std::string> BeginUpload(const std::string& url, const std::stop_token& stop);
  Result<bool> UploadParts(const std::string& url, const std::string& upload, const Spool& contents,
                           size_t part_bytes, Monitor& memory, const std::stop_token& stop);
  void AbortUpload(const std::string& url, const std::string& upload, const std::stop_token& stop);
  Error ErrorOf(const HttpResponse& response) const;
  Error ReadingError(const HttpResponse& response) const;

  const S3Config config_;
  const std::string writer_ = RandomHex(16);  // Marks the objects that this client writes.
  // Some servers lack If-None-Match, and Google's takes it only for reads.
  std::atomic<bool> has_conditions_ = !config_.is_google;
  std::atomic<bool> has_object_lock_ = false;
  std::mutex mutex_;
  std::vector<std::unique_ptr<HttpClient>> idle_;
};

}  // namespace tidemark
