"""One Apache Kafka broker in KRaft mode, with a plain, a TLS and a SASL listener."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from rig import ROOT, free_port, make_certificate
from rig.java import QUICK_START, fetched, wait_for_log

SASL_USER = "feeder"
SASL_PASSWORD = "s3cret+&pass"


class Kafka:
    """It has Kafka's own settings for one node, but for `settings`, shorter timers and less memory.

    With `joins`, it is one more broker of that one's cluster. With `iam`, which is an `Aws`'s
    `msk_url`, OAUTHBEARER takes only MSK's IAM tokens, and a session ends with its token.
    """

    def __init__(
        self,
        jars: str = "kafka",
        java: list[str] = QUICK_START,
        settings: dict[str, object] | None = None,
        joins: "Kafka | None" = None,
        iam: str = "",
    ) -> None:
        self._settings, self._first = settings or {}, joins or self
        self._launcher, self._iam = java, iam
        self._jars = fetched(jars)
        self.directory = Path(tempfile.mkdtemp(prefix="tidemark-kafka-"))
        self.ports = {name: free_port() for name in ["PLAINTEXT", "SSL", "SASL_SSL", "CONTROLLER"]}
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.certificate, self.key = make_certificate(self.directory)
        self.process: subprocess.Popen[bytes] | None = None
        self._configuration = self.directory / "server.properties"

    def __enter__(self) -> "Kafka":
        if self._iam:
            self._add_iam()
        self._configure()
        login = f"[name={SASL_USER},password={SASL_PASSWORD}]"
        scram = [f"--add-scram=SCRAM-SHA-{bits}={login}" for bits in [256, 512]]
        formatting = ["format", "-t", "dGlkZW1hcmstdGVzdC1pZA", *scram, "-c"]
        subprocess.run(
            self._java("kafka.tools.StorageTool", *formatting), check=True, capture_output=True
        )
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
        shutil.rmtree(self.directory)

    def start(self) -> None:
        log = self.directory / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(self._java("kafka.Kafka"), stdout=output, stderr=output)
        self.process = process
        wait_for_log(process, log, "Kafka Server started")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def trim(self, starts: dict[tuple[str, int], int]) -> None:
        """Removes each partition's records before an offset, as retention does."""
        places = [f"{topic}:{partition}:{offset}" for (topic, partition), offset in starts.items()]
        self._call("Trim", *places)

    def grant(self, prefix: str, *operations: str) -> None:
        """Lets the SASL user do these to the topics that start with `prefix`."""
        self._call("Grant", SASL_USER, prefix, *operations)

    def _call(self, name: str, *arguments: str) -> None:
        program = ["-cp", f"{self._jars}/*", str(ROOT / f"tools/kafka/{name}.java"), self.address]
        subprocess.run([*self._launcher, *program, *arguments], check=True, capture_output=True)

    def _java(self, *arguments: str) -> list[str]:
        classes = f"{self._jars}/*:{self.directory / 'classes'}"
        return [*self._launcher, "-cp", classes, *arguments, str(self._configuration)]

    def _add_iam(self) -> None:
        compiler = ["javac", "-proc:none", "-cp", f"{self._jars}/*", "-d", "classes"]
        source = ROOT / "tools/kafka/IamValidator.java"
        subprocess.run([*compiler, source], check=True, cwd=self.directory)
        prefix = "listener.name.sasl_ssl.oauthbearer"
        module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
        options = f'unsecuredLoginStringClaim_sub="broker" url="{self._iam}" user="{SASL_USER}"'
        self._settings = {
            f"{prefix}.sasl.server.callback.handler.class": "IamValidator",
            f"{prefix}.sasl.jaas.config": f"{module} required {options};",
            "connections.max.reauth.ms": 3_600_000,  # Without a limit, no session ever ends.
            **self._settings,
        }

    def _configure(self) -> None:
        keystore = self.directory / "keystore.pem"
        keystore.write_text(self.key.read_text() + self.certificate.read_text())
        leads = self._first is self
        ports = {name: port for name, port in self.ports.items() if leads or name != "CONTROLLER"}
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
        settings = "\n".join(f"{name}={value}" for name, value in self._settings.items())
        security = "org.apache.kafka.common.security"
        self._configuration.write_text(f"""
            process.roles={"broker,controller" if leads else "broker"}
            node.id={1 if leads else self.ports["PLAINTEXT"]}
            controller.quorum.voters=1@127.0.0.1:{self._first.ports["CONTROLLER"]}
            controller.listener.names=CONTROLLER
            listeners={listeners}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,\\
                SSL:SSL,SASL_SSL:SASL_SSL
            log.dirs={self.directory / "data"}
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            transaction.abort.timed.out.transaction.cleanup.interval.ms=500
            log.cleaner.dedupe.buffer.size=4194304
            broker.session.timeout.ms=4000
            broker.heartbeat.interval.ms=500
            ssl.keystore.type=PEM
            ssl.keystore.location={keystore}
            ssl.truststore.type=PEM
            ssl.truststore.location={self.certificate}
            listener.name.ssl.ssl.client.auth=required
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
            listener.name.sasl_ssl.plain.sasl.jaas.config=\\
                {security}.plain.PlainLoginModule required user_{SASL_USER}="{SASL_PASSWORD}";
            listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=\\
                {security}.scram.ScramLoginModule required;
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\\
                {security}.scram.ScramLoginModule required;
            listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=\\
                {security}.oauthbearer.OAuthBearerLoginModule required \\
                unsecuredLoginStringClaim_sub="broker";
            {settings}
        """)
