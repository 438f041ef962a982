/* Inside a device list. */
#pragma once

#include <ckpt/devices.h>

/* NULL gives the list of CPU:0 alone. */
ckpt_devices *ckpt__devices_retain(ckpt_devices *devices);
