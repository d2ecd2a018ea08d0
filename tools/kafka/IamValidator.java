import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Posts each token to the option `url`, which answers with its end in milliseconds, or refuses. */
public class IamValidator implements AuthenticateCallbackHandler {
  private record Token(
      String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
      implements OAuthBearerToken {}

  private Map<String, ?> options;

  @Override
  public void configure(Map<String, ?> all, String mechanism, List<AppConfigurationEntry> entries) {
    options = entries.get(0).getOptions();
  }

  @Override
  public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
    for (Callback callback : callbacks) {
      if (!(callback instanceof OAuthBearerValidatorCallback validation)) {
        throw new UnsupportedCallbackException(callback);
      }
      validate(validation);
    }
  }

  @Override
  public void close() {}

  private void validate(OAuthBearerValidatorCallback validation) throws IOException {
    String token = validation.tokenValue();
    var http = (HttpURLConnection) URI.create((String) options.get("url")).toURL().openConnection();
    http.setDoOutput(true);
    http.getOutputStream().write(token.getBytes());
    if (http.getResponseCode() != 200) {
      validation.error("invalid_token", null, null);
      return;
    }
    long end = Long.parseLong(new String(http.getInputStream().readAllBytes()));
    validation.token(new Token(token, Set.of(), end, (String) options.get("user"), null));
  }
}
