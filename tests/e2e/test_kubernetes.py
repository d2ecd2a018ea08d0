"""deploy/kubernetes.yaml, against Kubernetes' schemas and against the program."""

import subprocess
from pathlib import Path

import psycopg
import pytest
import yaml

from conftest import available
from rig import CACHE, ROOT, Unavailable, free_port, make_certificate
from rig.aws.rds import RdsFront
from rig.aws.s3 import S3Front
from sink_outputs import S3Output
from web import fetch

MANIFEST = (ROOT / "deploy/kubernetes.yaml").read_text()
VALIDATOR = CACHE / "lake-readers/bin/kubernetes-validate"


def validator():
    if not VALIDATOR.exists():
        raise Unavailable("kubernetes-validate is not installed; ./dev test says why")
    return VALIDATOR


def validate(text, *flags):
    command = [available(validator), "--strict", *flags, "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True)


@pytest.mark.parametrize("release", ["1.30", "1.37"])
def test_the_manifest_fits_the_schemas(release):
    done = validate(MANIFEST, f"--kubernetes-version={release}")
    # An unknown kind gets only a warning, so this counts the resources that passed.
    assert (done.returncode, done.stdout.count(" passed ")) == (0, 4), done.stdout


def test_an_unknown_field_is_refused():
    done = validate(MANIFEST.replace("readOnlyRootFilesystem", "readOnlyRootFileSystem"))
    assert done.returncode == 1
    assert "'readOnlyRootFileSystem' was unexpected" in done.stdout


def mount(pod, feeds, secrets):
    """Fills the server's volumes as the kubelet would. `secrets` has each one's files."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for place in pod["containers"][0]["volumeMounts"]:
        assert "subPath" not in place
        directory, volume = Path(place["mountPath"]), volumes.get(place["name"], {})
        directory.mkdir(parents=True)
        files = {}
        if "secret" in volume:
            files = secrets[volume["secret"]["secretName"]]
        if "configMap" in volume:
            assert volume["configMap"]["name"] == feeds["metadata"]["name"]
            files = feeds["data"]
        for name, text in files.items():
            (directory / name).write_text(text)
            (directory / name).chmod(0o440)


def test_the_pod_starts_and_passes_its_probes(db15, tidemark, aws, minio, tmp_path):
    db15.sql("CREATE TABLE orders (k int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    output = S3Output(minio, tmp_path / "copy", prefix="orders")
    certificate, key = make_certificate(tmp_path)
    with RdsFront(aws, db15.server, "p@ss/word") as source, S3Front(aws, minio) as s3:
        text = MANIFEST
        for theirs, ours in [
            ("8080", str(free_port())),
            ("26257", str(free_port())),
            ("0.0.0.0", "127.0.0.1"),
            ("postgres://tidemark:", "postgres://postgres:"),
            ("db.example.com:5432/shop", f"127.0.0.1:{source.port}/{db15.name}"),
            ("amzn-s3-demo-bucket", output.bucket),
            ("/etc/tidemark", f"{tmp_path}/etc"),
            ("/var/lib/tidemark", f"{tmp_path}/data"),
        ]:
            assert theirs in text
            text = text.replace(theirs, ours)
        resources = {resource["kind"]: resource for resource in yaml.safe_load_all(text)}
        pod = resources["StatefulSet"]["spec"]["template"]["spec"]
        secrets = {
            "tidemark-tls": {"tls.crt": certificate.read_text(), "tls.key": key.read_text()},
            "tidemark-login": {"password": "hunter2\n"},
            "tidemark-source": {"password": "p@ss/word", "ca.crt": source.certificate.read_text()},
        }
        mount(pod, resources["ConfigMap"], secrets)
        [container] = pod["containers"]
        env = {variable["name"]: variable["value"] for variable in container["env"]}
        # EKS adds the variables of a web identity for the ServiceAccount's role.
        env |= aws.env("web_identity") | {"AWS_ENDPOINT_URL_S3": s3.url}
        server = tidemark.start(*container["args"], env=env).wait_for_log("1 of 1 feeds")
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
            get = container[probe]["httpGet"]
            assert fetch(ports[get["port"]], get["path"]).status == 200
        login = f"postgres://tidemark:hunter2@127.0.0.1:{ports['sql']}/tidemark"
        psycopg.connect(login, sslmode="verify-full", sslrootcert=certificate).close()
        server.wait_until(output.values, "the row")
        assert server.stop() == 0
