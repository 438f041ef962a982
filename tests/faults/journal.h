/* The record that disk.h keeps: journal.c writes it, and replay.c reads it. */
#pragma once

#include "disk.h"

enum {
    MAX_NODES = 256,
    MAX_NAME = 96,
    ROOT = 0
};

enum event_kind {
    EVENT_WRITE,
    EVENT_RESIZE,
    EVENT_NAME, /* `old_name` goes and `name` comes, in one step; either may be empty */
    EVENT_SYNC,
    EVENT_FAILED_SYNC
};

struct event {
    enum event_kind kind;
    size_t node;   /* the file or folder that it changes or syncs */
    size_t target; /* what `name` stands for */
    char old_name[MAX_NAME], name[MAX_NAME];
    const void *bytes;
    size_t size;
    off_t offset;
    bool omitted;
};

/* A file or a folder, under whatever names. */
struct node {
    ino_t inode; /* in DISK */
    bool is_folder;
    char first_name[MAX_NAME];
};

struct extent {
    size_t events, nodes, bytes;
};

extern struct journal {
    struct event events[DISK_MAX_EVENTS]; /* the first of them build the start */
    struct node nodes[MAX_NODES];
    struct extent start, end;
    bool rebuilt; /* DISK was built from the start that is captured now */
    bool recording;
} journal;
