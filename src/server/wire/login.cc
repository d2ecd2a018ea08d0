#include "server/wire/login.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "server/settings.h"
#include "sql/sqlstate.h"
#include "store/catalog.h"

namespace tidemark::server {
namespace {

constexpr uint32_t kCancelRequest = 80877102;
constexpr uint32_t kTlsRequest = 80877103;
constexpr uint32_t kGssRequest = 80877104;
constexpr uint32_t kProtocol = 3 << 16;

enum class AuthStep : uint8_t { kOffer = 10, kContinue, kFinal };

// Parses "-c name=value --name=value". A backslash escapes the next character, such as a space.
Result<std::vector<sql::Setting>> SettingsIn(std::string_view options) {
  std::vector<std::string> words(1);
  for (size_t at = 0; at < options.size(); ++at) {
    if (options[at] == ' ') {
      words.emplace_back();
    } else {
      words.back() += options[options[at] == '\\' && at + 1 < options.size() ? ++at : at];
    }
  }
  std::vector<sql::Setting> settings;
  for (std::string_view word : words) {
    if (!ConsumePrefix(word, "-c")) ConsumePrefix(word, "--");
    if (word.empty()) continue;
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) {
      return SqlError(
          sqlstate::kSyntaxError,
          fmt::format("the connection's option \"{}\" has no value", Abbreviate(word, 60)),
          "write -c name=value");
    }
    std::string name(word.substr(0, equals));
    std::ranges::replace(name, '-', '_');
    settings.push_back({name, std::string(word.substr(equals + 1))});
  }
  return settings;
}

// Runs the startup phase of one connection: encryption, the startup message and authentication.
class Startup {
 public:
  Startup(Channel& channel, const LoginRules& rules, const std::stop_token& stop)
      : channel_(channel), rules_(rules), stop_(stop), deadline_(MonotonicNow() + rules.timeout) {}

  Result<Login> Run() {
    // A client may ask for each kind of encryption once.
    for (int packets = 0; packets < 3; ++packets) {
      TM_ASSIGN(const Packet packet, channel_.ReadBeforeLogin(false, deadline_, stop_));
      WireReader in(packet.body);
      const auto code = in.Read<uint32_t>();
      if (code == kCancelRequest) return Login{.cancel_key = in.Read<uint64_t>()};
      if (code != kTlsRequest && code != kGssRequest) return Start(code, in);
      TM_TRY(AnswerEncryption(code == kTlsRequest && rules_.tls && !channel_.socket().has_tls()));
    }
    return channel_.Malformed("too many requests for encryption");
  }

 private:
  Status AnswerEncryption(bool accepts) {
    // Bytes that follow the request could have been injected by an attacker, and would later pass
    // for a part of the encrypted session.
    if (channel_.has_unread_input())
      return channel_.Malformed("more bytes behind its request for TLS");
    channel_.SendRaw(accepts ? "S" : "N");
    TM_TRY(channel_.Flush(stop_));
    if (!accepts) return {};
    const auto tls = rules_.tls.Get();
    channel_.socket().StartTls(*tls);
    binding_ = tls->binding();
    return {};
  }

  Result<Login> Start(uint32_t protocol, WireReader& in) {
    if (protocol >> 16 != kProtocol >> 16)
      return channel_.Malformed("an opening that is not protocol 3");
    std::map<std::string, std::string> given;
    std::vector<std::string> extensions;
    for (std::string name; !(name = in.String()).empty();) {
      given[name] = in.String();
      if (name.starts_with("_pq_.")) extensions.push_back(given.extract(name).key());
    }
    if (!in.ok() || !in.rest().empty()) return channel_.Malformed("a malformed opening");
    if (protocol != kProtocol || !extensions.empty()) {
      channel_.Send('v', [&](std::string& out) {
        AppendBigEndian(kProtocol, out);
        AppendBigEndian(static_cast<uint32_t>(extensions.size()), out);
        for (const std::string& name : extensions) AppendString(name, out);
      });
    }
    if (rules_.requires_tls && !channel_.socket().has_tls()) {
      return SqlError(sqlstate::kNotAuthorized, "this server takes only connections with TLS",
                      "connect with sslmode=require or verify-full");
    }
    const auto take = [&](const char* name) {
      auto entry = given.extract(name);
      return entry ? entry.mapped() : "";
    };
    TM_TRY(Authenticate(take("user")));
    if (const std::string name = take("database"); !name.empty() && name != store::kDatabaseName) {
      return SqlError(sqlstate::kUnknownDatabase,
                      fmt::format("the database \"{}\" does not exist", Abbreviate(name, 63)),
                      "connect to the database tidemark");
    }
    if (const std::string mode = take("replication");
        !mode.empty() && mode != "false" && mode != "off" && mode != "no" && mode != "0") {
      return Lacks("replication", "use CREATE CHANGEFEED");
    }
    Login login;
    TM_ASSIGN(login.settings, SettingsIn(take("options")));
    for (const auto& [name, value] : given) login.settings.push_back({name, value});
    return login;
  }

  Status Authenticate(const std::string& user) {
    const auto password = rules_.password.Get();
    ScramExchange exchange(password->verifier, binding_, RandomHex(32));
    std::string offer;
    if (!binding_.empty()) AppendString(ScramExchange::kBound, offer);
    AppendString(ScramExchange::kPlain, offer);

    TM_ASSIGN(const std::string_view initial_response,
              ExchangeAuthStep(AuthStep::kOffer, offer + '\0'));
    WireReader in(initial_response);
    const std::string_view mechanism = in.String();
    const auto challenge = exchange.First(mechanism, in.Take(in.Read<uint32_t>()));
    if (!challenge) return channel_.Malformed("a SCRAM message that is not valid here");
    TM_ASSIGN(const std::string_view proof, ExchangeAuthStep(AuthStep::kContinue, *challenge));
    const auto signature = exchange.Final(proof);
    if (!signature || user != kUserName) {
      return SqlError(
          sqlstate::kWrongPassword,
          fmt::format("password authentication failed for user \"{}\"", Abbreviate(user, 63)),
          "the user is tidemark, and the password is the server's TIDEMARK_PASSWORD or "
          "else in the file password of its state directory");
    }
    SendAuthStep(AuthStep::kFinal, *signature);
    return {};
  }

  void SendAuthStep(AuthStep step, std::string_view data) {
    channel_.Send('R', [&](std::string& out) {
      AppendBigEndian(static_cast<uint32_t>(step), out);
      out += data;
    });
  }

  Result<std::string_view> ExchangeAuthStep(AuthStep step, std::string_view data) {
    SendAuthStep(step, data);
    TM_TRY(channel_.Flush(stop_));
    TM_ASSIGN(const Packet answer, channel_.ReadBeforeLogin(true, deadline_, stop_));
    if (answer.type != 'p') return channel_.Malformed("something else than its password");
    return answer.body;
  }

  Channel& channel_;
  const LoginRules& rules_;
  std::string binding_;  // The channel binding of the certificate that this connection has seen.
  const std::stop_token& stop_;
  const Instant deadline_;
};

}  // namespace

Result<Login> LogIn(Channel& channel, const LoginRules& rules, const std::stop_token& stop) {
  return Startup(channel, rules, stop).Run();
}

}  // namespace tidemark::server
