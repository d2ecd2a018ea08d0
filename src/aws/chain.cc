#include "aws/chain.h"

#include <fmt/core.h>

#include <set>

#include "aws/issuers.h"
#include "aws/settings.h"

namespace tidemark::aws {
namespace {

Credentials KeysInEnvironment() {
  return {Variable("AWS_ACCESS_KEY_ID"), Variable("AWS_SECRET_ACCESS_KEY"),
          Variable("AWS_SESSION_TOKEN")};
}

Credentials KeysIn(const Profile& profile) {
  return {profile["aws_access_key_id"], profile["aws_secret_access_key"],
          profile["aws_session_token"]};
}

Result<Credentials> From(std::string_view issuer, Result<Credentials> issued) {
  return issued ? issued : issued.error().In(fmt::format("cannot get credentials from {}", issuer));
}

class Chain {
 public:
  Chain(Sts sts, const std::stop_token& stop) : sts_(std::move(sts)), stop_(stop) {}

  Result<Credentials> Find(const Profile& profile, bool is_named) {
    if (!is_named && !KeysInEnvironment().key_id.empty()) return KeysInEnvironment();
    const std::string token_file = Variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (!is_named && !token_file.empty() && profile["role_arn"].empty()) {
      return sts_.AssumeRoleWithWebIdentity(
          {.arn = Variable("AWS_ROLE_ARN"), .session_name = Variable("AWS_ROLE_SESSION_NAME")},
          token_file, stop_);
    }
    TM_ASSIGN(Credentials own, OfProfile(profile));
    if (!own.key_id.empty()) return own;
    if (HasContainerEndpoint()) return OfContainer();
    Result<Credentials> issued = AskInstanceMetadata(stop_);
    if (issued || issued.error().stopped()) return issued;
    return Error{
        "there are no credentials for AWS, even in instance metadata: " + issued.error().cause,
        "give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the URI or the environment, a profile "
        "in ~/.aws/credentials, or a role to the pod, the task or the instance"};
  }

 private:
  Result<Credentials> OfContainer() {
    return From("the container's endpoint", AskContainerEndpoint(stop_));
  }

  // The result has no key if the profile names no credentials.
  Result<Credentials> OfProfile(const Profile& profile) {
    if (!visited_.insert(profile.name).second)
      return Unusable(profile, "is its own source", "correct source_profile");
    const Role role{profile["role_arn"], profile["external_id"], profile["role_session_name"]};
    if (const std::string file = profile["web_identity_token_file"]; !file.empty())
      return sts_.AssumeRoleWithWebIdentity(role, file, stop_);
    if (!role.arn.empty()) {
      TM_ASSIGN(const Credentials caller, OfSource(profile));
      if (caller.key_id.empty()) {
        return Unusable(profile, "has no credentials with which to assume its role",
                        "give it a source_profile or a credential_source that has some");
      }
      return sts_.AssumeRole(role, caller, stop_);
    }
    // Skipping these settings would sign in with another identity than the profile's.
    for (const char* setting : {"credential_process", "sso_session", "sso_start_url"}) {
      if (profile[setting].empty() || !KeysIn(profile).key_id.empty()) continue;
      return Unusable(profile, fmt::format("has {}, which Tidemark does not run", setting),
                      "write its keys to ~/.aws/credentials, which is read again when it changes");
    }
    return KeysIn(profile);
  }

  Result<Credentials> OfSource(const Profile& profile) {
    if (const std::string name = profile["source_profile"]; !name.empty()) {
      TM_ASSIGN(const Profile source, Profile::Read(name));
      return KeysIn(source).key_id.empty() ? OfProfile(source) : KeysIn(source);
    }
    const std::string source = profile["credential_source"];
    if (source == "EcsContainer") return OfContainer();
    if (source == "Ec2InstanceMetadata")
      return From("instance metadata", AskInstanceMetadata(stop_));
    return source == "Environment" ? KeysInEnvironment() : Credentials();
  }

  static Error Unusable(const Profile& profile, std::string_view cause, const char* remedy) {
    return {fmt::format("the AWS profile {} {}", profile.name, cause), remedy};
  }

  const Sts sts_;
  const std::stop_token& stop_;
  std::set<std::string> visited_;
};

}  // namespace

Result<Credentials> FindCredentials(const std::string& profile, const std::string& region,
                                    const std::stop_token& stop) {
  TM_ASSIGN(const Profile settings, Profile::Read(profile));
  return Chain({region, settings.EndpointOf("STS")}, stop).Find(settings, !profile.empty());
}

}  // namespace tidemark::aws
