/* Transfers between the processes that a device list spans. */
#pragma once

#include "variables/device/devices.h"
#include "variables/group/call_signature.h"
#include "variables/tensor/transfer.h"

/* Sets aside the memory that exchanges on the list and its subsets need, so that none allocates. */
int ckpt__exchange_prepare(const ckpt_devices *devices);

/* Collective. The sources of a sum or mean are the values of this process's replicas; for the
 * first, rank `signature.root` has one. The transfer gives the signature its dtype, count and
 * aggregation. A target's failure is this rank's alone. */
int ckpt__exchange(const ckpt_devices *devices, ckpt__call_signature signature,
                   const ckpt__transfer *transfer);

/* The same for sources that may fail. All ranks get one result, and share `status` as
 * ckpt_group_agree() does. */
int ckpt__exchange_confirmed(const ckpt_devices *devices, int status,
                             ckpt__call_signature signature, const ckpt__transfer *transfer);

/* Takes part in a run's exchanges until it is over, on a rank that has no replica. */
int ckpt__exchange_follow(const ckpt_devices *devices);
