#include "sink/storage/s3_client.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace tidemark {
namespace {

constexpr size_t kPartBytes = 8 * kMiB;
constexpr const char* kWriterHeader = "x-amz-meta-tidemark";
constexpr size_t kPartsMax = 10'000;

// The text of the first such element. Those that are read here hold no markup.
std::string Element(std::string_view xml, std::string_view name) {
  const size_t open = xml.find(fmt::format("<{}>", name));
  if (open == std::string_view::npos) return "";
  xml.remove_prefix(open + name.size() + 2);
  return std::string(xml.substr(0, xml.find('<')));
}

// Also the answers of 400 and 403 that AWS's own clients send again.
bool MayPass(const HttpResponse& response) {
  constexpr auto kPassing =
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
  return response.is_passing() ||
         (!response.is_ok() && std::ranges::count(kPassing, Element(response.body, "Code")) != 0);
}

std::string Digest(const EVP_MD* kind, std::string_view data) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(data.data(), data.size(), digest.data(), &size, kind, nullptr);
  return {reinterpret_cast<const char*>(digest.data()), size};
}

}  // namespace

// This libcurl signs a URL as it is written, so every part is escaped as S3 would escape it, and
// parameters are in order and have an equals sign.
std::string S3Client::UrlOf(const std::string& name) const {
  return config_.bucket_url + "/" + PercentEncode(config_.prefix + name, "/");
}

std::vector<std::string> S3Client::ObjectHeaders() const {
  std::vector<std::string> headers{fmt::format("{}: {}", kWriterHeader, writer_)};
  if (!config_.storage_class.empty())
    headers.push_back("x-amz-storage-class: " + config_.storage_class);
  return headers;
}

Result<HttpResponse> S3Client::Send(HttpRequest request, const std::stop_token& stop) {
  const size_t given_headers = request.headers.size();
  AppendHex(Digest(EVP_sha256(), request.body),
            request.headers.emplace_back("x-amz-content-sha256: "));
  if (has_object_lock_ && request.method == std::string_view("PUT")) {
    request.headers.push_back("Content-MD5: " +
                              absl::Base64Escape(Digest(EVP_md5(), request.body)));
  }
  if (request.method[0] == 'P')
    request.headers.emplace_back("Content-Type: application/octet-stream");
  if (!config_.session_token.empty()) {
    request.headers.push_back("x-amz-security-token: " + config_.session_token);
  }
  auto response = http_.SendWithRetries(request, stop, MayPass);
  if (!response) return response.error().In("cannot reach " + config_.name);
  // A bucket with Object Lock wants a second checksum, which would only slow the others down.
  const std::string code = response->status == 400 ? Element(response->body, "Code") : "";
  const bool wants_md5 = code == "InvalidRequest" || code == "MissingContentMD5";
  if (wants_md5 && !std::exchange(has_object_lock_, true)) {
    request.headers.resize(given_headers);
    return Send(std::move(request), stop);
  }
  return response;
}

Error S3Client::ErrorOf(const HttpResponse& response) const {
  const std::string code = Element(response.body, "Code");
  Error error{
      fmt::format("{} answers {} {}: {}", config_.name, response.status, Abbreviate(code, 60),
                  Abbreviate(OneLine(Element(response.body, "Message")), 300)),
      "check the URI's parameters"};
  std::string region = Element(response.body, "Region");
  if (response.status / 100 == 3 && response.headers.contains("x-amz-bucket-region")) {
    region = response.headers.at("x-amz-bucket-region");
  }
  // A completion that has failed still answers 200.
  if (MayPass(response) || response.is_ok() || response.status == 409 || code == "NoSuchUpload" ||
      code == "ExpiredToken") {
    error.remedy =
        code == "ExpiredToken" ? "renew the credentials" : "check the service; nothing is lost";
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
  if (response.is_ok() || Element(response.body, "Code") == "AccessDenied") return {};
  return ErrorOf(response);
}

Result<std::map<std::string, uint64_t>> S3Client::List(const std::string& after,
                                                       const std::stop_token& stop) {
  std::string parameters = "encoding-type=url&list-type=2&prefix=" + PercentEncode(config_.prefix);
  if (!after.empty()) parameters += "&start-after=" + PercentEncode(config_.prefix + after);
  std::map<std::string, uint64_t> sizes;
  // A page may be empty although more follow, as in a bucket with many delete markers.
  for (std::string token; sizes.empty();) {
    TM_ASSIGN(const HttpResponse response,
              Send({.method = "GET",
                    .url = fmt::format("{}/?{}{}", config_.bucket_url, token, parameters),
                    .answer_bytes_max = kPartBytes},
                   stop));
    std::string_view rest = response.body;
    if (!response.is_ok() || rest.find("</ListBucketResult>") == std::string_view::npos)
      return ReadingError(response);
    for (size_t next = 0; (next = rest.find("<Contents>")) != std::string_view::npos;) {
      rest.remove_prefix(next + 1);
      std::string key = Element(rest, "Key");
      std::ranges::replace(key, '+', ' ');
      TM_ASSIGN(const Uri decoded, Uri::Parse("s3://bucket/" + key));
      sizes.emplace(decoded.path.substr(std::min(1 + config_.prefix.size(), decoded.path.size())),
                    ParseNumber<uint64_t>(Element(rest, "Size")).value_or(0));
    }
    sizes.erase("");  // What some tools create as a folder.
    if (Element(response.body, "IsTruncated") != "true") break;
    token = "continuation-token=" + PercentEncode(Element(response.body, "NextContinuationToken")) +
            "&";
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

Error S3Client::ReadingError(const HttpResponse& response) const {
  Error error = ErrorOf(response);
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
  Reservation part(memory);
  part.Resize(std::min(part_bytes, contents.size()));
  if (contents.size() <= part_bytes) {
    Spool::Reader reader(contents);
    TM_ASSIGN(const std::string_view whole, reader.Read(0, contents.size()));
    return SendIfAbsent(url, {"PUT", url, ObjectHeaders(), whole}, stop);
  }
  TM_ASSIGN(const std::string upload, BeginUpload(url, stop));
  Result<bool> is_new = UploadParts(url, upload, contents, part_bytes, stop);
  if (!is_new || !*is_new) AbortUpload(url, upload, stop);
  return is_new;
}

Result<bool> S3Client::SendIfAbsent(const std::string& url, HttpRequest request,
                                    const std::stop_token& stop) {
  if (has_conditions_) request.headers.emplace_back("If-None-Match: *");
  TM_ASSIGN(const HttpResponse response, Send(request, stop));
  if (response.status == 501 && std::exchange(has_conditions_, false)) {
    request.headers.pop_back();
    return SendIfAbsent(url, std::move(request), stop);
  }
  // Whoever wrote a marker, it says the same.
  if (response.status == 412) return url.ends_with(".RESOLVED") ? false : IsOurs(url, stop);
  // A completion answers 200 before it has done anything.
  const bool is_done = request.method == std::string_view("PUT") ||
                       response.body.find("</CompleteMultipartUploadResult>") != std::string::npos;
  if (response.is_ok() && is_done) return true;
  return ErrorOf(response);
}

// It is, if a request was repeated because its answer was lost.
Result<bool> S3Client::IsOurs(const std::string& url, const std::stop_token& stop) {
  TM_ASSIGN(HttpResponse response, Send({"HEAD", url}, stop));
  if (response.is_ok()) return response.headers[kWriterHeader] == writer_;
  // The next attempt has other names.
  return Error{config_.name + " has a file already, and does not say whose it is",
               "with s3:GetObject, a lost answer needs no restart", Retry::kWithBackoff};
}

Result<std::string> S3Client::BeginUpload(const std::string& url, const std::stop_token& stop) {
  TM_ASSIGN(const HttpResponse response, Send({"POST", url + "?uploads=", ObjectHeaders()}, stop));
  const std::string id = Element(response.body, "UploadId");
  if (!response.is_ok() || id.empty()) return ErrorOf(response);
  return "uploadId=" + PercentEncode(id);
}

Result<bool> S3Client::UploadParts(const std::string& url, const std::string& upload,
                                   const Spool& contents, size_t part_bytes,
                                   const std::stop_token& stop) {
  Spool::Reader reader(contents);
  std::string parts = "<CompleteMultipartUpload>";
  for (uint64_t offset = 0; offset < contents.size(); offset += part_bytes) {
    const uint64_t number = offset / part_bytes + 1;
    TM_ASSIGN(const std::string_view part,
              reader.Read(offset, std::min(part_bytes, contents.size() - offset)));
    TM_ASSIGN(
        const HttpResponse response,
        Send({"PUT", fmt::format("{}?partNumber={}&{}", url, number, upload), {}, part}, stop));
    if (!response.is_ok() || !response.headers.contains("etag")) return ErrorOf(response);
    parts += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number,
                         response.headers.at("etag"));
  }
  parts += "</CompleteMultipartUpload>";
  return SendIfAbsent(url, {"POST", url + "?" + upload, {}, parts}, stop);
}

// If this fails, the parts stay until the bucket's lifecycle rule removes them.
void S3Client::AbortUpload(const std::string& url, const std::string& upload,
                           const std::stop_token& stop) {
  std::ignore = Send({"DELETE", url + "?" + upload}, stop);
}

}  // namespace tidemark
