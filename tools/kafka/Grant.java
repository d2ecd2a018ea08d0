import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** Takes a broker's address, a user, a prefix of topics, and the operations to allow on those. */
class Grant {
  public static void main(String[] arguments) throws Exception {
    var topics = new ResourcePattern(ResourceType.TOPIC, arguments[2], PatternType.PREFIXED);
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
      for (int index = 3; index < arguments.length; ++index) {
        var operation = AclOperation.valueOf(arguments[index]);
        var entry =
            new AccessControlEntry("User:" + arguments[1], "*", operation, AclPermissionType.ALLOW);
        admin.createAcls(List.of(new AclBinding(topics, entry))).all().get();
      }
    }
  }
}
