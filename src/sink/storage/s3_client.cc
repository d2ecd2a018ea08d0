#include "sink/storage/s3_client.h"

#include <fmt/format.h>
#include <openssl/sha.h>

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

std::string Sha256(std::string_view data) {
  std::array<char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(data.data()), data.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  std::string hex;
  AppendHex({digest.data(), digest.size()}, hex);
  return hex;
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
  request.headers.push_back("x-amz-content-sha256: " + Sha256(request.body));
  if (request.method[0] == 'P')
    request.headers.emplace_back("Content-Type: application/octet-stream");
  if (!config_.session_token.empty()) {
    request.headers.push_back("x-amz-security-token: " + config_.session_token);
  }
  auto response = http_.SendWithRetries(request, stop);
  if (!response) return response.error().In("cannot reach " + config_.name);
  return response;
}

Error S3Client::ErrorOf(const HttpResponse& response) const {
  const std::string code = Element(response.body, "Code");
  Error error{
      fmt::format("{} answers {} {}: {}", config_.name, response.status, Abbreviate(code, 60),
                  Abbreviate(OneLine(Element(response.body, "Message")), 300)),
      "check the URI's parameters"};
  const std::string region = Element(response.body, "Region");
  // A completion that has failed still answers 200.
  if (response.is_passing() || response.is_ok() || response.status == 409 ||
      code == "RequestTimeout" || code == "NoSuchUpload" || code == "ExpiredToken") {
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
  if (response.status == 412) return IsOurs(url, stop);
  if (response.is_ok() && response.body.find("<Error>") == std::string::npos) return true;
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
