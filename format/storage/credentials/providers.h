/* The services and programs that hand out temporary credentials. */
#pragma once

#include "format/storage/credentials/credentials.h"

typedef struct ckpt__provider {
    const char *source;
    int (*fetch)(const struct ckpt__provider *provider, ckpt__arena *arena, ckpt__credentials *out);

    /* Each may be NULL. With `fetch`, they tell one provider's credentials from another's. */
    const char *address; /* a URL or a command */
    const char *token_file, *token;
    const char *role, *session;
    const char *certificates;
} ckpt__provider;

/* From a cache, until they near their expiry. Threads that ask at once share one fetch. */
int ckpt__provide(const ckpt__provider *provider, ckpt__arena *arena, ckpt__credentials *out);

int ckpt__fetch_from_process(const ckpt__provider *, ckpt__arena *, ckpt__credentials *out);
int ckpt__fetch_from_web_identity(const ckpt__provider *, ckpt__arena *, ckpt__credentials *out);
int ckpt__fetch_from_container(const ckpt__provider *, ckpt__arena *, ckpt__credentials *out);
int ckpt__fetch_bearer_token(const ckpt__provider *, ckpt__arena *, ckpt__credentials *out);

/* Succeeds with no credentials if there is no such service, or the instance has no role. */
int ckpt__fetch_from_instance(const ckpt__provider *, ckpt__arena *, ckpt__credentials *out);

/* Parses the JSON that a process, a container's service and an instance's all give. */
int ckpt__credentials_parse(const char *text, size_t size, ckpt__arena *arena,
                            ckpt__credentials *out);

/* Runs a command without a shell, splitting it into words as one would, and takes its output. */
int ckpt__run_command(const char *text, ckpt__buffer *out);
