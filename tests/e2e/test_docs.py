"""The first example on most pages runs, in this manual and the last release's."""

import re
import shlex

import pytest

from outputs import FileOutput, KafkaOutput
from receiver import Receiver
from rig import ROOT
from rig.minio import KEY_ID, SECRET_KEY
from sink_outputs import S3Output, WebhookOutput

DOCS = ROOT / "docs"
SINK_PAGES = {
    "current": [path.stem for path in sorted(DOCS.glob("reference/sinks/*.md"))],
    "released": ["files", "kafka", "mirror", "s3", "sqlsink", "webhook"],
}
EXAMPLES = [
    (manual, page)
    for manual, sinks in SINK_PAGES.items()
    for page in [*(f"sinks/{sink}" for sink in sinks), "avro", "debezium", "queries", "targets"]
] + [("current", "parquet")]


@pytest.mark.parametrize(("manual", "page"), EXAMPLES, indirect=["manual"])
def test_the_example_delivers_a_row(manual, page, db15, target, tidemark, request, tmp_path):
    db15.sql("CREATE TABLE orders(id int PRIMARY KEY, item text); INSERT INTO orders VALUES (7)")
    example = manual.blocks(page, "sh")[0].replace("postgres://localhost/shop", db15.uri)
    webhook, env = WebhookOutput(), {}
    if "kafka://" in example:
        kafka = request.getfixturevalue("kafka")
        output = KafkaOutput(kafka, "public.orders" if page == "debezium" else "orders")
        example = re.sub(r"(prefix='?)shop", rf"\g<1>{output.prefix[:-1]}", example)
        example, rows = example.replace("localhost:9092", kafka.address), output.records
        if page == "avro":
            registry = request.getfixturevalue("registry")
            example = example.replace("http://localhost:8081", registry.url)
    elif page == "sinks/s3":
        minio = request.getfixturevalue("minio")
        output = S3Output(minio, tmp_path / "copy", prefix="orders")
        example = example.replace("changes", output.bucket).replace(
            "http://localhost:9000", minio.url
        )
        env, rows = (
            {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY},
            output.values,
        )
    else:
        example = re.sub(r"/tmp/orders[-\w]*", str(tidemark.files), example)
        example = example.replace("postgres://localhost/copy", target.uri)
        example = example.replace("DATABASE shop", f"DATABASE {db15.name}")
        rows = {
            "parquet": lambda: list(tidemark.files.glob("orders/*.parquet")),
            "iceberg": lambda: list(tidemark.files.glob("public/orders/data/*.parquet")),
            "webhook": webhook.rows,
            "mirror": lambda: target.sql("TABLE orders"),
            "sqlsink": lambda: db15.sql("SELECT key FROM sqlsink WHERE key IS NOT NULL"),
        }.get(page.removeprefix("sinks/"), FileOutput(tidemark.files).values)
    with Receiver(webhook) as receiver:
        program, *arguments = shlex.split(example.replace("localhost:8000", receiver.address))
        assert program == "tidemark"
        feed = tidemark.start(*arguments, env=env).started()
        assert len(feed.wait_until(rows, "the row")) == 1
        assert feed.stop() == 0


@pytest.mark.parametrize(
    "page",
    sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")]),
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        linked = page.parent / path if path else page
        assert linked.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
