"""The structs, callbacks and constants of the C headers, as far as the package uses them.

A struct may stop short of the header's: it carries its size, and the library zeroes the rest.
"""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any, ClassVar

PLAIN, MIRRORED, SYNC_ON_READ, PER_REPLICA, SHARDED = range(5)
AGGREGATE_NONE, AGGREGATE_SUM, AGGREGATE_MEAN = range(3)
METADATA, ANNOTATIONS = range(2)
REMAP_DEFAULT, REMAP_FIRST, REMAP_CYCLE, REMAP_LIST = range(4)
MATCHED, UNMATCHED, UNMATCHED_COMPONENTS, UNCONSUMED = range(4)
UNCONSUMED_COMPONENTS, REPEATED, OVERWRITTEN, MISMATCHED = range(4, 8)
VARIABLE_RESIZABLE, VARIABLE_READ_ONLY, VARIABLE_FROZEN = 1, 2, 32
RESTORE_CAST, RESTORE_PARTIAL, RESTORE_STRICT = 1, 2, 4
RESTORE_SKIP_MISMATCHED, RESTORE_OVERLAP = 16, 32
CONVERT_TIED_ONCE, CONVERT_PUBLISH = 2, 4
CURSOR_DROP_REMAINDER = 2
COMPRESS_FAST, COMPRESS_NONE = 0, -1
SAVE_OVERWRITE, SAVE_TRUST_COPIES = 1, 4
KEEP_BASE_IF_REMOTE, KEEP_BASE_ALWAYS, KEEP_BASE_NEVER = range(3)
MANAGER_BACKGROUND, MANAGER_LIVE, MANAGER_LINK_UNCHANGED, MANAGER_READ_ONLY = 1, 2, 4, 8
LOWEST, HIGHEST = range(2)
DUE_REQUESTED = 4
NO_STEP = -1
STEP_ABANDONED = 1
WARNING_RESTORE = 2
MAX_RANK = 32

Int64s = POINTER(c_int64)
Sizes = POINTER(c_uint64)

ProgressFn = CFUNCTYPE(c_int, c_void_p, c_uint64, c_uint64)
MoveFn = CFUNCTYPE(c_int, c_void_p, Int64s, Int64s, c_void_p)
AllGatherFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_uint64, c_double)
GatherFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_uint64, c_void_p, Sizes, c_double)
ScatterFn = CFUNCTYPE(c_int, c_void_p, c_void_p, Sizes, c_void_p, c_uint64, c_double)
DuplicateFn = CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p), c_double)
RestoreFn = CFUNCTYPE(c_int, c_void_p, c_int64, c_char_p, c_void_p, POINTER(c_void_p))


class Sized(Structure):
    """A struct that starts with its size. Its name is the header's, less `ckpt_`, in CamelCase."""

    _fields_: ClassVar[Any] = (("struct_size", c_uint64),)

    def __init__(self, **fields: Any) -> None:
        super().__init__(sizeof(self), **fields)


class Component(Sized):
    _fields_ = (
        ("replica", c_uint64),
        ("rank", c_uint32),
        ("reserved", c_uint32),
        ("shape", Int64s),
        ("offset", Int64s),
        ("data", c_void_p),
        ("strides", Int64s),
        ("read", MoveFn),
        ("write", MoveFn),
        ("context", c_void_p),
        ("accelerator", c_void_p),
        ("stream", c_void_p),
    )


class VariableSpec(Sized):
    _fields_ = (
        ("kind", c_int),
        ("aggregation", c_int),
        ("dtype", c_int),
        ("flags", c_uint32),
        ("rank", c_uint32),
        ("shard_axis", c_uint32),
        ("shape", Int64s),
        ("devices", c_void_p),
        ("components", POINTER(Component)),
        ("component_count", c_uint64),
    )


class GroupSpec(Sized):
    _fields_ = (
        ("rank", c_uint32),
        ("size", c_uint32),
        ("timeout", c_double),
        ("context", c_void_p),
        ("all_gather", AllGatherFn),
        ("gather", GatherFn),
        ("scatter", ScatterFn),
        ("duplicate", DuplicateFn),
    )


class SaveStats(Sized):
    _fields_ = (
        ("variables", c_uint64),
        ("carried", c_uint64),
        ("diverged", c_uint64),
        ("bytes", c_uint64),
        ("stored_bytes", c_uint64),
        ("linked_bytes", c_uint64),
        ("seconds", c_double),
        ("pause_seconds", c_double),
        ("taken_seconds", c_double),
        ("snapshot_bytes", c_uint64),
        ("excess_bytes", c_uint64),
    )


class SaveOptions(Sized):
    _fields_ = (
        ("flags", c_uint32),
        ("threads", c_uint32),
        ("compression", c_int32),
        ("leftover_seconds", c_uint32),
        ("progress", ProgressFn),
        ("progress_context", c_void_p),
        ("stats", POINTER(SaveStats)),
        ("base", c_char_p),
    )


class Rename(Structure):
    _fields_ = (("from", c_char_p), ("to", c_char_p))


class Selection(Sized):
    _fields_ = (
        ("renames", POINTER(Rename)),
        ("rename_count", c_uint64),
        ("only", POINTER(c_char_p)),
        ("only_count", c_uint64),
        ("exclude", POINTER(c_char_p)),
        ("exclude_count", c_uint64),
    )


class RestoreOptions(Sized):
    _fields_ = (
        ("flags", c_uint32),
        ("threads", c_uint32),
        ("remap", c_int),
        ("remap_count", c_uint32),
        ("remap_list", POINTER(c_uint32)),
        ("progress", ProgressFn),
        ("progress_context", c_void_p),
        ("selection", POINTER(Selection)),
    )


class ReaderInfo(Sized):
    _fields_ = (("format", c_char_p), ("variable_count", c_uint64), ("attachment_count", c_uint64))


class StoredVariable(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("aliases", POINTER(c_char_p)),
        ("alias_count", c_uint64),
        ("kind", c_int),
        ("aggregation", c_int),
        ("dtype", c_int),
        ("rank", c_uint32),
        ("shape", Int64s),
        ("component_count", c_uint64),
        ("replica_count", c_uint64),
        ("bytes", c_uint64),
        ("diverged", c_uint32),
        ("tiled", c_uint32),
    )


class StoredComponent(Sized):
    _fields_ = (
        ("device", c_char_p),
        ("file", c_char_p),
        ("rank", c_uint32),
        ("reserved", c_uint32),
        ("offset", c_int64 * MAX_RANK),
        ("shape", c_int64 * MAX_RANK),
        ("suffix", c_char * 32),
    )


class Metric(Structure):
    _fields_ = (("name", c_char_p), ("value", c_double))


class ManagerOptions(Sized):
    _fields_ = (
        ("flags", c_uint32),
        ("keep_last", c_uint32),
        ("keep_every", c_int64),
        ("keep_hours", c_double),
        ("keep_best", c_uint32),
        ("best_goal", c_int),
        ("best_metric", c_char_p),
        ("save_steps", c_int64),
        ("save_seconds", c_double),
        ("poll_calls", c_uint64),
        ("snapshot_bytes", c_uint64),
        ("save", POINTER(SaveOptions)),
        ("group", c_void_p),
        ("full_every", c_uint32),
        ("keep_base", c_int),
        ("keep_base_folder", c_char_p),
    )


class Resumed(Sized):
    _fields_ = (
        ("step", c_int64),
        ("path", c_char_p),
        ("skipped", c_uint64),
        ("warning", c_char_p),
    )


class StepInfo(Sized):
    _fields_ = (
        ("number", c_int64),
        ("sequence", c_int64),
        ("time_ms", c_int64),
        ("path", c_char_p),
        ("flags", c_uint32),
        ("reserved", c_uint32),
        ("problem", c_char_p),
        ("variable_count", c_uint64),
        ("stored_bytes", c_uint64),
        ("metrics", POINTER(Metric)),
        ("metric_count", c_uint64),
        ("base", c_char_p),
    )
