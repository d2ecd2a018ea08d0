import pytest

from harness import afters
from outputs import DATA_FILE, catch_up
from receiver import Answer, Receiver, forward_to
from rig.minio import KEY_ID, SECRET_KEY
from sink_outputs import S3Output, s3_client

TABLE = "CREATE TABLE t(k int PRIMARY KEY, s text); INSERT INTO t VALUES (7, 'rope')"
LARGE = "INSERT INTO t SELECT k, repeat(md5(k::text), 30) FROM generate_series(10, 20009) k"


@pytest.fixture
def bucket(minio, tmp_path):
    return lambda **how: S3Output(minio, tmp_path / "copy", **how)


@pytest.fixture
def home(tmp_path):
    """An environment with no AWS settings but the test's own."""
    (tmp_path / ".aws").mkdir()
    names = ["ACCESS_KEY_ID", "PROFILE", "SHARED_CREDENTIALS_FILE", "CONFIG_FILE", "REGION"]
    return {"HOME": str(tmp_path), **{f"AWS_{name}": "" for name in names}}


def command(db, uri, options="initial_scan='only'"):
    return "run", db.uri, f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH {options}"


@pytest.mark.sanitized
def test_objects_are_named_like_files(db15, tidemark, bucket):
    db15.sql(TABLE)
    output = bucket(prefix="a b/é+=:&", topic_prefix="p_", S3_STORAGE_CLASS="REDUCED_REDUNDANCY")
    feed = tidemark.start(*command(db15, output.uri, "resolved='50ms', compression=gzip"))
    catch_up(feed.started(), db15, output)
    assert feed.stop() == 0
    [path] = output.data_files()
    assert DATA_FILE.fullmatch(path.name)["topic"] == "p_t"
    assert output.lines(path) == [b'{"after": {"k": 7, "s": "rope"}, "key": [7]}']
    assert {entry["StorageClass"] for entry in output.objects()} == {"REDUCED_REDUNDANCY"}
    assert output.open_uploads() <= output.foreign_uploads
    assert "s3cret" not in feed.log + (tidemark.state / "feed").read_text()


@pytest.mark.parametrize("memory", ["256MB", "8MB"])
def test_a_large_file_goes_in_parts(db15, tidemark, bucket, minio, memory):
    db15.sql(TABLE, LARGE)
    failures = [Answer(200, b"<Error><Code>InternalError</Code></Error>"), Answer(200, b" ")]
    forward = forward_to(minio.port)

    def fail_one_completion(request):
        is_completion = request.method == "POST" and "uploadId" in request.path
        return failures.pop() if is_completion and failures else forward(request)

    with Receiver(fail_one_completion) as proxy:
        output = bucket(endpoint=proxy.url, file_size="1GB")
        options = "initial_scan='only', min_checkpoint_frequency='1h'"
        tidemark.call(*command(db15, output.uri, options), "--max-memory", memory)
    assert not failures
    assert {row["key"][0] for row in output.values()} == {7, *range(10, 20010)}
    assert any(entry["ETag"].endswith(('-2"', '-3"')) for entry in output.objects())
    assert output.open_uploads() <= output.foreign_uploads


def test_a_bucket_with_object_lock_gets_its_checksum(db15, tidemark, bucket, minio):
    db15.sql(TABLE)
    forward = forward_to(minio.port)

    def insist(request):
        if request.method == "PUT" and "Content-MD5" not in request.headers:
            return Answer(400, b"<Error><Code>MissingContentMD5</Code></Error>")
        return forward(request)

    with Receiver(insist) as proxy:
        output = bucket(endpoint=proxy.url)
        tidemark.call(*command(db15, output.uri))
    assert afters(output.values()) == [{"k": 7, "s": "rope"}]


def test_an_error_is_read_as_xml(db15, tidemark, bucket):
    db15.sql(TABLE)
    body = b"""<?xml version="1.0"?>
        <Error xmlns="s3"><Code>NoSuchBucket</Code><Message>&lt;a&gt; &amp; b</Message><Host"""
    with Receiver(lambda _: Answer(404, body)) as server:
        log = tidemark.call(*command(db15, bucket(endpoint=server.url).uri), status=2).log
    assert "404 NoSuchBucket: <a> & b" in log


def test_with_no_room_on_disk_files_are_smaller(db15, tidemark, bucket):
    db15.sql(TABLE, LARGE)
    output = bucket()
    tidemark.call(*command(db15, output.uri), "--max-memory", "8MB", "--max-disk", "0")
    assert len(output.values()) == 20001
    assert max(entry["Size"] for entry in output.objects()) < 2_000_000


@pytest.mark.parametrize("where", ["environment", "session", "profile", "named profile"])
def test_credentials(db15, tidemark, bucket, minio, home, tmp_path, where):
    db15.sql(TABLE)
    output = bucket(AUTH="implicit")
    keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    if where == "session":
        role = {"RoleArn": "arn:minio:iam:::role/any", "RoleSessionName": "feed"}
        given = s3_client(minio, "sts").assume_role(**role)["Credentials"]
        keys = {
            "AWS_ACCESS_KEY_ID": given["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": given["SecretAccessKey"],
            "AWS_SESSION_TOKEN": given["SessionToken"],
        }
    if "profile" in where:
        name = "default" if where == "profile" else "feeds"
        lines = "".join(f"{key.lower()} = {value}\r\n" for key, value in keys.items())
        text = f"[other]\naws_access_key_id=wrong\n# a comment\n[{name}]\n{lines}"
        (tmp_path / ".aws/credentials").write_text(text)
        keys = {} if where == "profile" else {"AWS_PROFILE": name}
    tidemark.call(*command(db15, output.keyless_uri), env={**home, **keys})
    assert afters(output.values()) == [{"k": 7, "s": "rope"}]


def test_an_older_copy_of_the_state_overwrites_nothing(db15, tidemark, bucket, minio):
    db15.sql(TABLE)
    forward = forward_to(minio.port)

    def get_there_first(request):
        if request.method == "PUT":
            key = request.path.split("/", 2)[2]
            output.client.put_object(Bucket=output.bucket, Key=key, Body=b"another's\n")
        return forward(request)

    with Receiver(get_there_first) as proxy:
        output = bucket(endpoint=proxy.url)
        assert "already has" in tidemark.call(*command(db15, output.uri), status=1).log
    assert [path.read_bytes() for path in output.paths()] == [b"another's\n"]


def test_mistakes_are_refused_at_creation(db15, tidemark, bucket, home):
    db15.sql(TABLE)
    output = bucket()
    for uri, message in [
        (output.keyless_uri, "no credentials"),
        (output.uri.replace("s3cret", "s3cret2"), "SignatureDoesNotMatch"),
        (output.uri.replace(output.bucket, "absent"), "create the bucket"),
        (output.uri.replace("s3://", "s3://key:s3cret@"), "bucket's name"),
        (output.uri + "&AUTH=implicit", "do not agree"),
        (output.uri + "&AWS_REGON=x", "did you mean AWS_REGION"),
        (output.uri + "&S3_STORAGE_CLASS=COLD", "InvalidStorageClass"),
    ]:
        log = tidemark.call(*command(db15, uri, "updated"), status=2, env=home).log
        assert message in log
        assert "s3cret" not in log
    assert db15.is_untouched()
