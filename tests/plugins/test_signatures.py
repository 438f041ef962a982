"""Users' programs depend on these names. Each may gain arguments that have defaults."""

import ckpt.dcp
import ckpt.lightning
from test_api import signature

PINNED = {
    ckpt.dcp: {
        "Reader": "(path=None)",
        "Writer": "(path=None, *, compress='fast', metadata=None, overwrite=True)",
    },
    ckpt.lightning: {
        "CheckpointIO": "(*, compress='fast', background=False)",
        "FSDPStrategy": None,  # Lightning's
        "ModelParallelStrategy": None,
        "StrategyMixin": "()",
        "load_from_checkpoint": (
            "(cls, checkpoint_path, /, map_location=None, strict=None, weights_only=None, **kwargs)"
        ),
    },
}


def test_the_public_names_of_the_dcp_and_lightning_plug_ins():
    for module, pinned in PINNED.items():
        assert module.__all__ == list(pinned)
        for name, expected in pinned.items():
            assert expected in (None, str(signature(getattr(module, name))))
