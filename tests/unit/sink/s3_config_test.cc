#include "sink/storage/s3_config.h"

#include "support/results.h"

namespace tidemark {
namespace {

std::string UrlOf(const std::string& bucket, const std::string& parameters) {
  const std::string uri =
      "s3://" + bucket + "//a/b/?AWS_ACCESS_KEY_ID=k&AWS_SECRET_ACCESS_KEY=s&" + parameters;
  const S3Config config = Must(S3Config::Read(Must(Uri::Parse(uri))));
  return config.bucket_url + "/" + config.prefix;
}

TEST(S3Config, FindsTheBucket) {
  EXPECT_EQ(UrlOf("b", "AWS_REGION=eu-west-1"), "https://b.s3.eu-west-1.amazonaws.com/a/b/");
  EXPECT_EQ(UrlOf("b.c", "AWS_REGION=eu-west-1"), "https://s3.eu-west-1.amazonaws.com/b.c/a/b/");
  EXPECT_EQ(UrlOf("b", "AWS_REGION=cn-north-1"), "https://b.s3.cn-north-1.amazonaws.com.cn/a/b/");
  EXPECT_EQ(UrlOf("b", "AWS_ENDPOINT=host:9000/"), "https://host:9000/b/a/b/");
}

TEST(S3Config, FindsGooglesBucket) {
  const S3Config config = Must(
      S3Config::Read(Must(Uri::Parse("gs://b.c/a?AWS_ACCESS_KEY_ID=k&AWS_SECRET_ACCESS_KEY=s"))));
  EXPECT_EQ(config.bucket_url + " " + config.account.region,
            "https://storage.googleapis.com/b.c auto");
}

TEST(AwsAccount, TakesTheRegionFromAmazonsHostNames) {
  for (const char* host : {"db.c9ak.eu-west-3.rds.amazonaws.com", "glue.eu-west-3.amazonaws.com",
                           "b-1.shop.x1.c2.kafka.eu-west-3.amazonaws.com:9098"}) {
    const Uri uri = Must(Uri::Parse("s3://b?AWS_ACCESS_KEY_ID=k&AWS_SECRET_ACCESS_KEY=s"));
    EXPECT_EQ(Must(aws::Account::Read(uri, host)).region, "eu-west-3");
  }
}

}  // namespace
}  // namespace tidemark
