/* Default endpoints are checked only as strings: nothing here makes a request. */
#include "format/storage/object/address.h"
#include "format/storage/object/multipart.h"
#include "support/environment.h"
#include "support/harness.h"

#include <string.h>

static bool leads_to(const char *path, const char *region, const char *host, const char *target)
{
    ckpt__profile profile = {.name = "default", .section = "profile default"};
    ckpt__object_name name;
    ckpt__url url;
    bool same = ckpt__object_name_parse(path, &profile.arena, &name) == CKPT_OK &&
                (region ? ckpt__s3_address(&profile, name, region, &url)
                        : ckpt__google_address(&profile, name, &url)) == CKPT_OK &&
                url.secure && strcmp(url.host, host) == 0 && strcmp(url.path, target) == 0;
    ckpt__profile_clear(&profile);
    return same;
}

TEST(default_endpoints_are_the_services_own)
{
    unsetenv("AWS_ENDPOINT_URL");
    unsetenv("CKPT_GS_ENDPOINT_URL");
    CHECK(leads_to("s3://b/a b+/c", "eu-west-1", "b.s3.eu-west-1.amazonaws.com", "/a%20b%2B/c"));
    CHECK(leads_to("s3://a.b//k/", "us-east-1", "s3.us-east-1.amazonaws.com", "/a.b/k"));
    CHECK(leads_to("s3://b", "cn-north-1", "b.s3.cn-north-1.amazonaws.com.cn", "/"));
    CHECK(leads_to("gs://b/k", NULL, "storage.googleapis.com", "/b/k"));
    CHECK(!leads_to("s3://b/k", "x.y", "b.s3.x.y.amazonaws.com", "/k"));
    CHECK(test_isolate_environment());
}

TEST(parts_grow_so_that_a_file_of_terabytes_has_few_enough)
{
    CHECK(ckpt__choose_part_size(1000, 8 << 20) == 8 << 20);
    for (uint64_t size = UINT64_C(1) << 30; size <= UINT64_C(40) << 40; size += size / 3) {
        uint64_t part = ckpt__choose_part_size(size, 8 << 20);
        CHECK(part <= UINT64_C(5) << 30 && (size + size / 10) / part < CKPT__MOST_PARTS);
    }
}
