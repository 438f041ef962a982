/* libckpt: saves the state of a training job that is spread over devices, and restores it onto any
 * other number of devices. This header includes all the others. */
#ifndef CKPT_CKPT_H
#define CKPT_CKPT_H

#include <ckpt/accelerator.h>
#include <ckpt/background.h>
#include <ckpt/checkpoint.h>
#include <ckpt/convert.h>
#include <ckpt/cursor.h>
#include <ckpt/delta.h>
#include <ckpt/devices.h>
#include <ckpt/dlpack.h>
#include <ckpt/generator.h>
#include <ckpt/group.h>
#include <ckpt/initializer.h>
#include <ckpt/manager.h>
#include <ckpt/model.h>
#include <ckpt/packed.h>
#include <ckpt/reader.h>
#include <ckpt/replicas.h>
#include <ckpt/restore.h>
#include <ckpt/save.h>
#include <ckpt/scope.h>
#include <ckpt/status.h>
#include <ckpt/steps.h>
#include <ckpt/tensor.h>
#include <ckpt/topology.h>
#include <ckpt/types.h>
#include <ckpt/update.h>
#include <ckpt/variable.h>

#endif
