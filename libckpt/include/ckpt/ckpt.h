/* libckpt: saves the state of a training job that is spread over devices, and restores it onto any
 * other number of devices. This header includes all the others. */
#ifndef CKPT_CKPT_H
#define CKPT_CKPT_H

#include <ckpt/checkpoint.h>
#include <ckpt/devices.h>
#include <ckpt/group.h>
#include <ckpt/reader.h>
#include <ckpt/restore.h>
#include <ckpt/save.h>
#include <ckpt/status.h>
#include <ckpt/types.h>
#include <ckpt/variable.h>

#endif
