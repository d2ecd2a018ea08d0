#include "sink/storage/s3_client.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <pugixml.hpp>
#include <sstream>
#include <utility>

#include "aws/signature.h"
#include "base/parallel.h"
#include "base/text.h"

namespace tidemark {
namespace {

constexpr size_t kPartBytes = 8 * kMiB;
constexpr const char* kWriterHeader = "x-amz-meta-tidemark";
constexpr size_t kPartsMax = 10'000;
constexpr size_t kPartsAtOnce = 4;

// Returns the text of the first element called `name`, at any depth, or an empty string.
std::string XmlText(std::string_view xml, std::string_view name) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size());  // After an error, the part before it is kept.
  return document.find_node([&](pugi::xml_node node) { return node.name() == name; }).text().get();
}

// Parses `xml` into `document`, and returns its root element. Returns a null node unless `xml` is
// complete and its root is called `name`.
pugi::xml_node ParseXmlRoot(std::string_view xml, const char* name, pugi::xml_document& document) {
  return document.load_buffer(xml.data(), xml.size()) ? document.child(name) : pugi::xml_node();
}

// The body of the request that completes a multipart upload. `etags` has one entry for each part.
std::string CompletionXml(const std::vector<std::string>& etags) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("CompleteMultipartUpload");
  for (size_t index = 0; index < etags.size(); ++index) {
    pugi::xml_node part = root.append_child("Part");
    part.append_child("PartNumber").text() = index + 1;
    part.append_child("ETag").text() = etags[index].c_str();
  }
  std::ostringstream xml;
  document.save(xml, "", pugi::format_raw | pugi::format_no_declaration);
  return xml.str();
}

// Whether a retry may succeed. Besides the usual statuses, this covers the error codes that come
// with 400 or 403 and that AWS's own clients retry.
bool IsTransientS3Failure(const HttpResponse& response) {
  constexpr auto kTransientCodes =
      std::to_array<std::string_view>({"BadDigest",
                                       "BandwidthLimitExceeded",
                                       "EC2ThrottledException",
                                       "IncompleteBody",
                                       "InternalError",
                                       "LimitExceededException",
                                       "PriorRequestNotComplete",
                                       "ProvisionedThroughputExceededException",
                                       "RequestLimitExceeded",
                                       "RequestThrottled",
                                       "RequestThrottledException",
                                       "RequestTimeout",
                                       "RequestTimeoutException",
                                       "SlowDown",
                                       "ThrottledException",
                                       "Throttling",
                                       "ThrottlingException",
                                       "TooManyRequestsException",
                                       "TransactionInProgressException",
                                       "XAmzContentSHA256Mismatch"});
  return response.is_transient() ||
         (!response.is_ok() &&
          std::ranges::count(kTransientCodes, XmlText(response.body, "Code")) != 0);
}

bool SaysExpired(const HttpResponse& response) {
  const std::string code = response.is_ok() ? "" : XmlText(response.body, "Code");
  return code == "ExpiredToken" || code == "TokenRefreshRequired";
}

std::string Md5Of(std::string_view data) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(data.data(), data.size(), digest.data(), &size, EVP_md5(), nullptr);
  return {reinterpret_cast<const char*>(digest.data()), size};
}

}  // namespace

// Every URL in this file is in the canonical form that aws::Sign needs.
std::string S3Client::UrlOf(const std::string& name) const {
  return config_.bucket_url + "/" + PercentEncode(config_.prefix + name, "/");
}

std::vector<std::string> S3Client::ObjectHeaders() const {
  std::vector<std::string> headers{fmt::format("{}: {}", kWriterHeader, writer_)};
  if (!config_.storage_class.empty())
    headers.push_back("x-amz-storage-class: " + config_.storage_class);
  return headers;
}

std::unique_ptr<HttpClient> S3Client::TakeConnection() {
  const std::lock_guard lock(mutex_);
  if (!idle_.empty()) {
    std::unique_ptr<HttpClient> connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }
  return std::make_unique<HttpClient>(
      HttpConfig{.tls = config_.tls, .sign = aws::SignerFor(config_.account, "s3")});
}

Result<HttpResponse> S3Client::Send(HttpRequest request, const std::stop_token& stop) {
  const size_t given_headers = request.headers.size();
  const bool sends_md5 = has_object_lock_;
  if (sends_md5 && request.method == std::string_view("PUT"))
    request.headers.push_back("Content-MD5: " + absl::Base64Escape(Md5Of(request.body)));
  if (request.method[0] == 'P')
    request.headers.emplace_back("Content-Type: application/octet-stream");
  std::unique_ptr<HttpClient> connection = TakeConnection();
  auto response = connection->SendWithRetries(request, stop, [this](const HttpResponse& answer) {
    const bool has_expired = SaysExpired(answer);
    if (has_expired) config_.account.RenewSoon();
    return has_expired || IsTransientS3Failure(answer);
  });
  std::unique_lock lock(mutex_);
  idle_.push_back(std::move(connection));
  lock.unlock();
  if (!response) return response.error().In("cannot reach " + config_.name);
  // A bucket with Object Lock also requires Content-MD5. That checksum is sent only once the bucket
  // has asked for it, since it would slow down uploads to other buckets.
  const std::string code = response->status == 400 ? XmlText(response->body, "Code") : "";
  const bool wants_md5 = code == "InvalidRequest" || code == "MissingContentMD5";
  if (wants_md5 && !sends_md5) {
    has_object_lock_ = true;
    request.headers.resize(given_headers);
    return Send(std::move(request), stop);
  }
  return response;
}

Error S3Client::ErrorOf(const HttpResponse& response) const {
  const std::string code = XmlText(response.body, "Code");
  Error error{
      fmt::format("{} answers {} {}: {}", config_.name, response.status, Abbreviate(code, 60),
                  Abbreviate(OneLine(XmlText(response.body, "Message")), 300)),
      "check the URI's parameters"};
  std::string region = XmlText(response.body, "Region");
  if (response.status / 100 == 3 && response.headers.contains("x-amz-bucket-region")) {
    region = response.headers.at("x-amz-bucket-region");
  }
  // A status of 200 is an error here too: S3 answers 200 when it fails to complete an upload.
  if (IsTransientS3Failure(response) || response.is_ok() || response.status == 409 ||
      code == "NoSuchUpload" || SaysExpired(response)) {
    error.remedy =
        SaysExpired(response) ? "renew the credentials" : "check the service; nothing is lost";
    error.retry = Retry::kWithBackoff;
  } else if (code == "NoSuchBucket") {
    error.remedy = "create the bucket";
  } else if (response.status / 100 == 3 || !region.empty()) {
    error.remedy = "give the bucket's region as AWS_REGION=" + Abbreviate(region, 40);
  } else if (response.status == 403) {
    error.remedy = "check the credentials, which need s3:PutObject, and this machine's clock";
  }
  return error;
}

Status S3Client::Reach(const std::stop_token& stop) {
  TM_ASSIGN(const HttpResponse response,
            Send({.method = "GET",
                  .url = config_.bucket_url +
                         "/?list-type=2&max-keys=1&prefix=" + PercentEncode(config_.prefix)},
                 stop));
  if (response.is_ok() || XmlText(response.body, "Code") == "AccessDenied") return {};
  return ErrorOf(response);
}

Result<std::map<std::string, uint64_t>> S3Client::List(const std::string& after,
                                                       const std::stop_token& stop,
                                                       const std::string& start, bool is_whole) {
  std::string parameters =
      "encoding-type=url&list-type=2&prefix=" + PercentEncode(config_.prefix + start);
  if (!after.empty()) parameters += "&start-after=" + PercentEncode(config_.prefix + after);
  std::map<std::string, uint64_t> sizes;
  // A page may be empty although more follow, as in a bucket with many delete markers.
  for (std::string token; is_whole || sizes.empty();) {
    TM_ASSIGN(const HttpResponse response,
              Send({.method = "GET",
                    .url = fmt::format("{}/?{}{}", config_.bucket_url, token, parameters),
                    .answer_bytes_max = kPartBytes},
                   stop));
    pugi::xml_document document;
    const pugi::xml_node page = ParseXmlRoot(response.body, "ListBucketResult", document);
    if (!response.is_ok() || !page) return ReadingError(response);
    for (const pugi::xml_node object : page.children("Contents")) {
      // Keys are URL-encoded, with a plus sign for a space.
      std::string key = object.child_value("Key");
      std::ranges::replace(key, '+', ' ');
      TM_ASSIGN(const std::string name, PercentDecode(key, "an object's key"));
      sizes.emplace(name.substr(std::min(config_.prefix.size(), name.size())),
                    object.child("Size").text().as_ullong());
    }
    sizes.erase("");  // Some tools create an object with the prefix's own name, as a folder.
    if (!page.child("IsTruncated").text().as_bool()) break;
    token = "continuation-token=" + PercentEncode(page.child_value("NextContinuationToken")) + "&";
  }
  return sizes;
}

Result<std::string> S3Client::Get(const std::string& name, uint64_t offset, size_t size,
                                  const std::stop_token& stop) {
  TM_ASSIGN(HttpResponse response,
            Send({.method = "GET",
                  .url = UrlOf(name),
                  .headers = {fmt::format("Range: bytes={}-{}", offset, offset + size - 1)},
                  .answer_bytes_max = std::max(size + 1, kMiB)},
                 stop));
  if (!response.is_ok() || response.body.size() != size) return ReadingError(response);
  return std::move(response.body);
}

Result<std::string> S3Client::GetAll(const std::string& name, const std::stop_token& stop) {
  TM_ASSIGN(HttpResponse response,
            Send({.method = "GET", .url = UrlOf(name), .answer_bytes_max = SIZE_MAX}, stop));
  if (!response.is_ok()) return ReadingError(response);
  return std::move(response.body);
}

Error S3Client::ReadingError(const HttpResponse& response) const {
  Error error = ErrorOf(response);
  if (XmlText(response.body, "Code") == "NoSuchKey") {
    error.cause += " " + Abbreviate(XmlText(response.body, "Key"), 300);
    error.remedy = "if nobody has just replaced it, restore it";
    error.retry = Retry::kWithBackoff;
  }
  if (response.status == 403) error.remedy = "use credentials with s3:ListBucket and s3:GetObject";
  return error;
}

Status S3Client::TryWriting(const std::string& name, const std::stop_token& stop) {
  TM_ASSIGN(const std::string upload, BeginUpload(UrlOf(name), stop));
  AbortUpload(UrlOf(name), upload, stop);
  return {};
}

Result<bool> S3Client::Put(const std::string& name, const Spool& contents, Monitor& memory,
                           const std::stop_token& stop) {
  const std::string url = UrlOf(name);
  const size_t part_bytes = std::max(kPartBytes, contents.size() / kPartsMax + 1);
  if (contents.size() <= part_bytes) {
    const auto room = memory.Reserve(contents.size(), stop);
    if (!room) return Stopped();
    Spool::Reader reader(contents);
    TM_ASSIGN(const std::string_view whole, reader.Read(0, contents.size()));
    return SendIfAbsent(url, {"PUT", url, ObjectHeaders(), whole}, stop);
  }
  TM_ASSIGN(const std::string upload, BeginUpload(url, stop));
  Result<bool> is_new = UploadParts(url, upload, contents, part_bytes, memory, stop);
  if (!is_new || !*is_new) AbortUpload(url, upload, stop);
  return is_new;
}

Result<bool> S3Client::PutExclusively(const std::string& name, std::string_view contents,
                                      const std::stop_token& stop) {
  const std::string url = UrlOf(name);
  HttpRequest request{"PUT", url, ObjectHeaders(), contents};
  request.headers.emplace_back("If-None-Match: *");
  TM_ASSIGN(const HttpResponse response, Send(request, stop));
  if (response.is_ok() || response.status == 412) return response.is_ok();
  if (response.status != 501) return ErrorOf(response);
  return Error{config_.name + " has no conditional writes, so two writers could undo each other",
               "use a catalog"};
}

Status S3Client::Replace(const std::string& name, std::string_view contents,
                         const std::stop_token& stop) {
  TM_ASSIGN(const HttpResponse response,
            Send({"PUT", UrlOf(name), ObjectHeaders(), contents}, stop));
  return response.is_ok() ? Status() : ErrorOf(response);
}

Status S3Client::Remove(const std::string& name, const std::stop_token& stop) {
  TM_ASSIGN(const HttpResponse response, Send({"DELETE", UrlOf(name)}, stop));
  if (response.is_ok() || response.status == 404) return {};
  Error error = ErrorOf(response);
  if (response.status == 403) error.remedy = "use credentials with s3:DeleteObject";
  return error;
}

Result<bool> S3Client::SendIfAbsent(const std::string& url, HttpRequest request,
                                    const std::stop_token& stop) {
  const bool has_condition = has_conditions_;
  if (has_condition) request.headers.emplace_back("If-None-Match: *");
  // Looking first does not stop two writers at once, but does stop a feed with an older state.
  if (config_.is_google && !url.ends_with(".RESOLVED")) {
    TM_ASSIGN(HttpResponse existing, Send({"HEAD", url}, stop));
    if (existing.is_ok() && existing.headers[kWriterHeader] != writer_) return false;
  }
  TM_ASSIGN(const HttpResponse response, Send(request, stop));
  if (response.status == 501 && has_condition) {
    has_conditions_ = false;
    request.headers.pop_back();
    return SendIfAbsent(url, std::move(request), stop);
  }
  // A resolved marker has the same contents whoever wrote it, so its writer does not matter.
  if (response.status == 412) return url.ends_with(".RESOLVED") ? false : IsOurs(url, stop);
  // S3 sends 200 before it starts to complete an upload, so only the body tells the outcome.
  pugi::xml_document document;
  const bool is_done =
      request.method == std::string_view("PUT") ||
      !ParseXmlRoot(response.body, "CompleteMultipartUploadResult", document).empty();
  if (response.is_ok() && is_done) return true;
  return ErrorOf(response);
}

// Whether this client wrote the existing object at `url`. That happens when a request succeeds, its
// answer is lost, and the request is repeated.
Result<bool> S3Client::IsOurs(const std::string& url, const std::stop_token& stop) {
  TM_ASSIGN(HttpResponse response, Send({"HEAD", url}, stop));
  if (response.is_ok()) return response.headers[kWriterHeader] == writer_;
  // A retry helps, since the feed's next attempt gives its files other names.
  return Error{config_.name + " has a file already, and does not say whose it is",
               "with s3:GetObject, a lost answer needs no restart", Retry::kWithBackoff};
}

Result<std::string> S3Client::BeginUpload(const std::string& url, const std::stop_token& stop) {
  TM_ASSIGN(const HttpResponse response, Send({"POST", url + "?uploads=", ObjectHeaders()}, stop));
  const std::string id = XmlText(response.body, "UploadId");
  if (!response.is_ok() || id.empty()) return ErrorOf(response);
  return "uploadId=" + PercentEncode(id);
}

Result<bool> S3Client::UploadParts(const std::string& url, const std::string& upload,
                                   const Spool& contents, size_t part_bytes, Monitor& memory,
                                   const std::stop_token& stop) {
  std::vector<std::string> etags((contents.size() + part_bytes - 1) / part_bytes);
  const auto send_part = [&](size_t index) -> Status {
    const uint64_t offset = index * part_bytes;
    const size_t size = std::min(part_bytes, contents.size() - offset);
    const auto room = memory.Reserve(size, stop);
    if (!room) return Stopped();
    Spool::Reader reader(contents);
    TM_ASSIGN(const std::string_view part, reader.Read(offset, size));
    TM_ASSIGN(
        const HttpResponse response,
        Send({"PUT", fmt::format("{}?partNumber={}&{}", url, index + 1, upload), {}, part}, stop));
    if (!response.is_ok() || !response.headers.contains("etag")) return ErrorOf(response);
    etags[index] = response.headers.at("etag");
    return {};
  };
  TM_TRY(RunInParallel(etags.size(), kPartsAtOnce, send_part));
  const std::string completion = CompletionXml(etags);
  return SendIfAbsent(url, {"POST", url + "?" + upload, {}, completion}, stop);
}

// If the request fails, the parts stay until the bucket's lifecycle rule removes them.
void S3Client::AbortUpload(const std::string& url, const std::string& upload,
                           const std::stop_token& stop) {
  std::ignore = Send({"DELETE", url + "?" + upload}, stop);
}

}  // namespace tidemark
