/* The files that a published model has beside its weights, such as config.json. */
#pragma once

#include "format/foreign/common/staging.h"

/* Stages the attachments of the request's `beside`, but for those that are there already. */
int ckpt__stage_assets(ckpt__staging *staging);
