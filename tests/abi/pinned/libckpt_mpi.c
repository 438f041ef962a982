/* MPI's own structs may have padding. */
#include <mpi.h>

#include "pins.h"

#include <ckpt/mpi.h>

/* <ckpt/mpi.h> */
FUNCTION(ckpt_mpi_group_new, int(MPI_Comm, double, ckpt_group **));
