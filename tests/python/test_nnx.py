"""Flax NNX objects are restored in place."""

import ckpt
import jax
import jax.numpy as jnp
import optax
import pytest
from flax import nnx
from flax.core import FrozenDict
from support import assert_same


class Net(nnx.Module):
    def __init__(self, seed):
        rngs = nnx.Rngs(seed)
        self.layers = nnx.List([nnx.Linear(2, 2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)])
        self.named = nnx.Dict(
            norm=nnx.BatchNorm(2, rngs=rngs), shift=nnx.Param(jnp.full(2, float(seed)))
        )
        self.bare = nnx.data(jnp.full(2, seed + 1.0))

    def __call__(self, x):
        return (
            self.named["norm"](self.layers[1](self.layers[0](x))) * self.bare
            + self.named["shift"][...]
        )


def job(seed):
    model = Net(seed)
    return {"model": model, "optimizer": nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)}


@nnx.jit
def update(model, optimizer):
    loss, gradients = nnx.value_and_grad(lambda m: (m(jnp.arange(8.0).reshape(4, 2)) ** 3).mean())(
        model
    )
    optimizer.update(model, gradients)
    return loss


def train(tree, steps):
    return [float(update(tree["model"], tree["optimizer"])) for _ in range(steps)]


@pytest.mark.parametrize("make", [lambda: job(2), lambda: nnx.eval_shape(lambda: job(2))])
def test_modules_and_optimizers_go_on_from_the_callers_own_objects(path, make):
    train(first := job(1), 2)
    ckpt.save(path, first)
    model, optimizer = (second := make())["model"], second["optimizer"]
    assert ckpt.restore(path, second).tree is second
    assert train({"model": model, "optimizer": optimizer}, 2) == train(first, 2)


@pytest.mark.parametrize(
    "shape",
    [
        lambda s: s,
        nnx.to_pure_dict,
        lambda s: FrozenDict(nnx.to_pure_dict(s)),
        lambda s: nnx.State(nnx.to_pure_dict(s)),
    ],
)
def test_the_reports_tree_has_the_targets_structure(path, shape):
    saved, target = (shape(nnx.state(Net(seed), nnx.Param)) for seed in (1, 2))
    ckpt.save(path, saved)
    found = ckpt.restore(path, target).tree
    assert jax.tree.structure(found) == jax.tree.structure(target)
    assert_same(jax.tree.leaves(found), jax.tree.leaves(saved))


def test_a_module_and_its_state_have_the_same_names(path):
    ckpt.save(path, {"model": nnx.state(saved := Net(1)), "dtype": jnp.bfloat16})
    found = ckpt.restore(path, {"model": (model := Net(2)), "dtype": jnp.float32}).tree
    assert_same(model(jnp.ones((4, 2))), saved(jnp.ones((4, 2))))
    assert found["dtype"] is jnp.bfloat16
