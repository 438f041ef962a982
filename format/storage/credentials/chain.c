/* Where credentials are looked for, in the order that the AWS tools look. */
#include "base/text.h"
#include "format/storage/credentials/providers.h"
#include "format/storage/http/tuning.h"
#include "format/storage/http/url.h"

#include <string.h>
#include <strings.h>

#define CONTAINER_HOST "169.254.170.2"

static int check_pair(const ckpt__credentials *keys)
{
    if (!keys->key != !keys->secret)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s has %s", keys->source,
                          keys->key ? "an access key without its secret"
                                    : "a secret without its access key");
    const char *const parts[] = {keys->key, keys->secret, keys->token};
    for (size_t i = 0; i < CKPT_COUNT(parts); i++)
        if (parts[i] && !ckpt__is_header_value(parts[i]))
            return ckpt__fail(CKPT_ERR_ARGUMENT,
                              "the credentials in %s hold a line break or a control character",
                              keys->source);
    return CKPT_OK;
}

/* Each link of the chain leaves `out->source` NULL if it does not apply. */

static int from_environment(ckpt__profile *profile, ckpt__credentials *out)
{
    (void)profile;
    if (!ckpt__environment("AWS_ACCESS_KEY_ID"))
        return CKPT_OK;
    *out = (ckpt__credentials){ckpt__environment("AWS_ACCESS_KEY_ID"),
                               ckpt__environment("AWS_SECRET_ACCESS_KEY"),
                               ckpt__environment("AWS_SESSION_TOKEN"), .source = "the environment"};
    if (!out->token) /* its older name */
        out->token = ckpt__environment("AWS_SECURITY_TOKEN");
    return CKPT_OK;
}

/* Going on down the chain would act under another identity than the profile means. */
static int refuse_unsupported(ckpt__profile *profile, ckpt__credentials *out)
{
    static const char *const keys[] = {"source_profile", "credential_source", "sso_session",
                                       "sso_start_url", "login_session"};
    (void)out;
    for (size_t i = 0; i < CKPT_COUNT(keys); i++)
        if (ckpt__profile_get(profile, NULL, keys[i]))
            return ckpt__fail(CKPT_ERR_ARGUMENT,
                              "the AWS profile '%s' has %s, which libckpt leaves to the AWS CLI. "
                              "Use another profile that has the line: credential_process = aws "
                              "configure export-credentials --format process --profile %s",
                              profile->name, keys[i], profile->name);
    return CKPT_OK;
}

static int from_web_identity(ckpt__profile *profile, ckpt__credentials *out)
{
    ckpt__provider provider = {
        "the web identity",
        ckpt__fetch_from_web_identity,
        .token_file =
            ckpt__profile_get(profile, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file"),
        .role = ckpt__profile_get(profile, "AWS_ROLE_ARN", "role_arn"),
        .session = ckpt__profile_get(profile, "AWS_ROLE_SESSION_NAME", "role_session_name"),
        .certificates = ckpt__profile_get(profile, "AWS_CA_BUNDLE", "ca_bundle")};
    const char *region = ckpt__profile_region(profile);
    if (!provider.token_file && ckpt__profile_get(profile, NULL, "role_arn"))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "the AWS profile '%s' has role_arn without web_identity_token_file",
                          profile->name);
    if (!provider.token_file)
        return CKPT_OK;
    if (!provider.role)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a web identity needs AWS_ROLE_ARN, or role_arn");
    CKPT_TRY(ckpt__profile_endpoint(profile, "sts", "AWS_ENDPOINT_URL_STS", &provider.address));
    if (!provider.address)
        CKPT_TRY(ckpt__aws_endpoint("sts", region ? region : "us-east-1", &profile->arena,
                                    &provider.address));
    return ckpt__provide(&provider, &profile->arena, out);
}

static int from_keys(ckpt__profile *profile, ckpt__credentials *out)
{
    *out = (ckpt__credentials){.key = ckpt__profile_get(profile, NULL, "aws_access_key_id")};
    if (!out->key)
        return CKPT_OK;
    out->secret = ckpt__profile_get(profile, NULL, "aws_secret_access_key");
    out->token = ckpt__profile_get(profile, NULL, "aws_session_token");
    if (!out->token)
        out->token = ckpt__profile_get(profile, NULL, "aws_security_token");
    return ckpt__arena_format(&profile->arena, &out->source, "the AWS profile '%s'", profile->name);
}

static int from_credentials_file(ckpt__profile *profile, ckpt__credentials *out)
{
    size_t settings = profile->config.count;
    profile->config.count = 0;
    int status = from_keys(profile, out);
    profile->config.count = settings;
    return status;
}

static int from_process(ckpt__profile *profile, ckpt__credentials *out)
{
    ckpt__provider provider = {"credential_process", ckpt__fetch_from_process,
                               .address = ckpt__profile_get(profile, NULL, "credential_process")};
    return provider.address ? ckpt__provide(&provider, &profile->arena, out) : CKPT_OK;
}

/* The container's token must not cross a network in the clear. */
static int check_container_url(const char *text, ckpt__arena *arena)
{
    static const char *const agents[] = {CONTAINER_HOST, "169.254.170.23", "[fd00:ec2::23]"};
    ckpt__url url;
    CKPT_TRY(ckpt__prefix_error(ckpt__url_parse(text, arena, &url), "the container's credentials"));
    bool allowed = url.secure || ckpt__is_loopback(url.host);
    for (size_t i = 0; i < CKPT_COUNT(agents); i++)
        allowed |=
            ckpt__starts_with(url.host, agents[i]) && strchr(":", url.host[strlen(agents[i])]);
    if (!allowed)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "AWS_CONTAINER_CREDENTIALS_FULL_URI needs https:// for the host %s",
                          url.host);
    return CKPT_OK;
}

static int from_container(ckpt__profile *profile, ckpt__credentials *out)
{
    const char *relative = ckpt__environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    ckpt__provider provider = {
        "the container's service",
        ckpt__fetch_from_container,
        .address = ckpt__environment("AWS_CONTAINER_CREDENTIALS_FULL_URI"),
        .token_file = ckpt__environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        .token = ckpt__environment("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
        .certificates = ckpt__profile_get(profile, "AWS_CA_BUNDLE", "ca_bundle")};
    if (relative)
        CKPT_TRY(ckpt__arena_join(&profile->arena, "http://" CONTAINER_HOST, relative,
                                  &provider.address));
    if (!provider.address)
        return CKPT_OK;
    CKPT_TRY(check_container_url(provider.address, &profile->arena));
    return ckpt__provide(&provider, &profile->arena, out);
}

static int from_instance(ckpt__profile *profile, ckpt__credentials *out)
{
    ckpt__provider provider = {"the instance's role", ckpt__fetch_from_instance,
                               .address =
                                   ckpt__profile_get(profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                                                     "ec2_metadata_service_endpoint")};
    const char *mode = ckpt__profile_get(profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                                         "ec2_metadata_service_endpoint_mode");
    if (ckpt__is_true(ckpt__environment("AWS_EC2_METADATA_DISABLED")))
        return CKPT_OK;
    if (!provider.address)
        provider.address = mode && strcasecmp(mode, "ipv6") == 0 ? "http://[fd00:ec2::254]"
                                                                 : "http://169.254.169.254";
    return ckpt__provide(&provider, &profile->arena, out);
}

int ckpt__aws_credentials(ckpt__profile *profile, ckpt__credentials *out)
{
    static int (*const chain[])(ckpt__profile *, ckpt__credentials *) = {
        from_environment, refuse_unsupported, from_web_identity, from_credentials_file,
        from_process,     from_keys,          from_container,    from_instance};
    *out = (ckpt__credentials){0};
    if (ckpt__is_true(ckpt__environment("CKPT_REMOTE_ANONYMOUS")))
        return CKPT_OK;
    for (size_t i = 0; i < CKPT_COUNT(chain) && !out->source; i++)
        CKPT_TRY(chain[i](profile, out));
    return check_pair(out);
}

int ckpt__google_credentials(ckpt__profile *profile, ckpt__credentials *out)
{
    ckpt__provider provider = {"CKPT_GS_TOKEN_COMMAND", ckpt__fetch_bearer_token,
                               .address = ckpt__environment("CKPT_GS_TOKEN_COMMAND")};
    ckpt__credentials keys = {ckpt__environment("GS_ACCESS_KEY_ID"),
                              ckpt__environment("GS_SECRET_ACCESS_KEY"),
                              .source = "the environment"};
    const char *token = ckpt__environment("GOOGLE_OAUTH_ACCESS_TOKEN");
    *out = (ckpt__credentials){0};
    if (ckpt__is_true(ckpt__environment("CKPT_REMOTE_ANONYMOUS")))
        return CKPT_OK;
    if (keys.key || keys.secret)
        *out = keys;
    else if (provider.address)
        CKPT_TRY(ckpt__provide(&provider, &profile->arena, out));
    else if (token)
        *out = (ckpt__credentials){.token = token, .source = "GOOGLE_OAUTH_ACCESS_TOKEN"};
    return check_pair(out);
}
