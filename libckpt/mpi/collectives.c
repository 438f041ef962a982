/* MPI counts in ints, so every collective moves its bytes in pieces that an int can count. */
#include "channel.h"

enum {
    PIECE_BYTES = 16 << 20
};

static int piece_at(uint64_t at, uint64_t size)
{
    return (int)(size - at < PIECE_BYTES ? size - at : PIECE_BYTES);
}

static int broadcast(void *context, void *bytes, uint64_t size, uint32_t root, double timeout)
{
    struct channel *channel = context;
    TRY(ckpt__mpi_begin(channel, timeout));
    for (uint64_t at = 0; at < size; at += PIECE_BYTES)
        TRY(ckpt__mpi_await(channel, (uint64_t)piece_at(at, size),
                            MPI_Ibcast((char *)bytes + at, piece_at(at, size), MPI_BYTE, (int)root,
                                       channel->comm, &channel->request),
                            "MPI_Ibcast"));
    return CKPT_OK;
}

/* The same piece of each rank's part, where the parts are of one size. */
struct stripe {
    MPI_Datatype type;
    int count, bytes;
};

static int make_stripe(uint64_t at, uint64_t size, struct stripe *out)
{
    int bytes = piece_at(at, size);
    *out = (struct stripe){MPI_BYTE, bytes, bytes};
    if (size <= PIECE_BYTES)
        return CKPT_OK;
    MPI_Datatype piece;
    TRY(ckpt__mpi_check(MPI_Type_contiguous(bytes, MPI_BYTE, &piece), "MPI_Type_contiguous"));
    int code = MPI_Type_create_resized(piece, 0, (MPI_Aint)size, &out->type);
    MPI_Type_free(&piece);
    TRY(ckpt__mpi_check(code, "MPI_Type_create_resized"));
    out->count = 1;
    return ckpt__mpi_check(MPI_Type_commit(&out->type), "MPI_Type_commit");
}

/* Each rank sends the others the same part, or else one of their own. */
static int exchange(struct channel *channel, bool same, const char *sent, char *received,
                    uint64_t size)
{
    for (uint64_t at = 0; at < size; at += PIECE_BYTES) {
        struct stripe stripe;
        TRY(make_stripe(at, size, &stripe));
        int code = same
                       ? MPI_Iallgather(sent + at, stripe.bytes, MPI_BYTE, received + at,
                                        stripe.count, stripe.type, channel->comm, &channel->request)
                       : MPI_Ialltoall(sent + at, stripe.count, stripe.type, received + at,
                                       stripe.count, stripe.type, channel->comm, &channel->request);
        TRY(ckpt__mpi_await(channel, (uint64_t)stripe.bytes * (uint64_t)channel->size, code,
                            same ? "MPI_Iallgather" : "MPI_Ialltoall"));
        if (stripe.type != MPI_BYTE)
            MPI_Type_free(&stripe.type);
    }
    return CKPT_OK;
}

static int all_gather(void *context, const void *part, void *parts, uint64_t size, double timeout)
{
    TRY(ckpt__mpi_begin(context, timeout));
    return exchange(context, true, part, parts, size);
}

static int all_to_all(void *context, const void *sent, void *received, uint64_t size,
                      double timeout)
{
    TRY(ckpt__mpi_begin(context, timeout));
    return exchange(context, false, sent, received, size);
}

/* Parts of different sizes move through a window that slides over rank 0's bytes. So each rank must
 * first learn where its part lies. */
static int share_places(struct channel *channel, const uint64_t *sizes)
{
    uint64_t total = 0;
    for (int rank = 0; sizes && rank < channel->size; total += sizes[rank++])
        channel->places[rank].start = total;
    for (int rank = 0; sizes && rank < channel->size; rank++)
        channel->places[rank].total = total;
    return ckpt__mpi_await(channel, 0,
                           MPI_Iscatter(channel->places, 2, MPI_UINT64_T, &channel->place, 2,
                                        MPI_UINT64_T, 0, channel->comm, &channel->request),
                           "MPI_Iscatter");
}

static int within_window(uint64_t position, uint64_t window)
{
    return position < window ? 0 : piece_at(window, position);
}

/* What a rank has in the window. Its pointers are NULL where there is nothing. */
struct share {
    char *part, *parts;
    int count;
    uint64_t total; /* the bytes of all ranks */
};

static struct share share_in_window(struct channel *channel, uint64_t window, const void *part,
                                    uint64_t size, const void *parts, const uint64_t *sizes)
{
    for (int rank = 0; sizes && rank < channel->size; rank++) {
        uint64_t start = channel->places[rank].start;
        channel->displacements[rank] = within_window(start, window);
        channel->counts[rank] =
            within_window(start + sizes[rank], window) - channel->displacements[rank];
    }
    uint64_t start = channel->place.start;
    int count = within_window(start + size, window) - within_window(start, window);
    return (struct share){count ? (char *)part + (window > start ? window - start : 0) : NULL,
                          sizes ? (char *)parts + window : NULL, count,
                          (uint64_t)piece_at(window, channel->place.total)};
}

static int gather(void *context, const void *part, uint64_t size, void *parts,
                  const uint64_t *sizes, double timeout)
{
    struct channel *channel = context;
    TRY(ckpt__mpi_begin(channel, timeout));
    TRY(share_places(channel, sizes));
    for (uint64_t window = 0; window < channel->place.total; window += PIECE_BYTES) {
        struct share share = share_in_window(channel, window, part, size, parts, sizes);
        TRY(ckpt__mpi_await(channel, share.total,
                            MPI_Igatherv(share.part, share.count, MPI_BYTE, share.parts,
                                         channel->counts, channel->displacements, MPI_BYTE, 0,
                                         channel->comm, &channel->request),
                            "MPI_Igatherv"));
    }
    return CKPT_OK;
}

static int scatter(void *context, const void *parts, const uint64_t *sizes, void *part,
                   uint64_t size, double timeout)
{
    struct channel *channel = context;
    TRY(ckpt__mpi_begin(channel, timeout));
    TRY(share_places(channel, sizes));
    for (uint64_t window = 0; window < channel->place.total; window += PIECE_BYTES) {
        struct share share = share_in_window(channel, window, part, size, parts, sizes);
        TRY(ckpt__mpi_await(channel, share.total,
                            MPI_Iscatterv(share.parts, channel->counts, channel->displacements,
                                          MPI_BYTE, share.part, share.count, MPI_BYTE, 0,
                                          channel->comm, &channel->request),
                            "MPI_Iscatterv"));
    }
    return CKPT_OK;
}

void ckpt__mpi_set_collectives(ckpt_group_spec *spec)
{
    spec->all_gather = all_gather;
    spec->gather = gather;
    spec->scatter = scatter;
    spec->broadcast = broadcast;
    spec->all_to_all = all_to_all;
}
