#include "server/wire/tls.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/file.h"

namespace tidemark::server {
namespace {

std::string BindingOf(X509* certificate) {
  int digest = NID_undef;
  X509_get_signature_info(certificate, &digest, nullptr, nullptr, nullptr);
  const EVP_MD* method =
      EVP_get_digestbynid(digest == NID_md5 || digest == NID_sha1 ? NID_sha256 : digest);
  std::string hash(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  if (method != nullptr)
    X509_digest(certificate, method, reinterpret_cast<uint8_t*>(hash.data()), &size);
  return hash.substr(0, size);
}

Error CannotLoad(std::string_view flag, std::string_view path) {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  const std::string what = fmt::format("cannot use {} {}", flag, path);
  if (ERR_SYSTEM_ERROR(code)) return SystemError(what, ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return {fmt::format("{}: {}", what, reason == nullptr ? "it is not valid" : reason),
          "give a certificate and its own key, both in PEM and with no passphrase"};
}

}  // namespace

TlsContext::TlsContext() : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {}

Result<Reloaded<TlsContext>> TlsContext::Watch(const std::string& certificate_path,
                                               const std::string& key_path) {
  // Load reports a file that cannot be read.
  const auto text_of = [](const std::string& path) {
    return ReadFile(path).value_or(std::nullopt).value_or("");
  };
  return Reloaded<TlsContext>::Load(
      "the server's certificate", [=] { return text_of(certificate_path) + text_of(key_path); },
      [=](const std::string& /*text*/) { return Load(certificate_path, key_path); });
}

Result<TlsContext> TlsContext::Load(const std::string& certificate_path,
                                    const std::string& key_path) {
  TlsContext tls;
  SSL_CTX* context = tls.get();
  TM_CHECK(context != nullptr);
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context,
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  // Without this callback, OpenSSL would ask for a key's passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, certificate_path.c_str()) != 1) {
    return CannotLoad("--tls-cert", certificate_path);
  }
  if (SSL_CTX_use_PrivateKey_file(context, key_path.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return CannotLoad("--tls-key", key_path);
  }
  tls.binding_ = BindingOf(SSL_CTX_get0_certificate(context));
  return tls;
}

}  // namespace tidemark::server
