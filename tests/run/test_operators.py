"""The evaluator's operators, against the onnx package's own cases and against NumPy."""

import collections
import itertools
import math
import re
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import compose, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from running import (
    DTYPES,
    assert_close,
    evaluate,
    model_of,
    operator_table,
    parse,
    reference,
    refusal,
)

TABLE = operator_table()
STATED = {helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in DTYPES.values()}
FIRST_OPSET, LAST_OPSET = map(int, TABLE["Not"][0].split("-"))
HALVES = (np.float16, ml_dtypes.bfloat16)


def opset_of(case):
    return next((each.version for each in case.model.opset_import if not each.domain), 0)


def draws_random_numbers(case):
    return case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name


def is_covered(case):
    graph = case.model.graph
    return (
        all(node.op_type in TABLE and not node.domain for node in graph.node)
        and all(v.type.tensor_type.elem_type in STATED for v in (*graph.input, *graph.output))
        and FIRST_OPSET <= opset_of(case) <= LAST_OPSET
    )


@pytest.fixture(scope="module")
def cases():
    """By operator. Those of several nodes, which spell out another operator, are under None."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases(None)
    by_operator = collections.defaultdict(list)
    for case in filter(is_covered, found):
        nodes = case.model.graph.node
        by_operator[nodes[0].op_type if len(nodes) == 1 else None].append(case)
    return by_operator


def named(prefix, values, arrays):
    return {
        prefix + value.name: np.asarray(
            numpy_helper.to_array(array) if isinstance(array, onnx.TensorProto) else array
        )
        for value, array in zip(values, arrays, strict=True)
    }


def check_cases(folder, cases):
    """Runs all the cases of one opset side by side in one graph, which saves starting processes."""
    for opset, group in itertools.groupby(sorted(cases, key=opset_of), key=opset_of):
        model = model_of([], {}, {}, opset)
        inputs, checks = {}, []
        for case in group:
            graph, prefix = case.model.graph, f"{case.name}/"
            model.graph.MergeFrom(compose.add_prefix_graph(graph, prefix))
            ((given, expected),) = case.data_sets
            inputs |= named(prefix, graph.input, given)
            checks += [(case, *each) for each in named(prefix, graph.output, expected).items()]
        outputs = evaluate(folder, model, inputs)
        for case, name, expected in checks:
            check_output(case, name, outputs[name], expected)


def check_output(case, name, actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    rtol = case.rtol
    if expected.dtype in HALVES and "attention" in case.name:
        # These were computed with a rounding to 16 bits after every step.
        rtol = max(rtol, 2 * float(ml_dtypes.finfo(expected.dtype).eps))
    np.testing.assert_allclose(
        actual.astype(np.float64), expected.astype(np.float64), rtol, case.atol, err_msg=name
    )


@pytest.mark.parametrize("operator", TABLE)
def test_operator_passes_the_cases_of_the_onnx_package(operator, cases, tmp_path):
    chosen = [case for case in cases[operator] if not draws_random_numbers(case)]
    assert chosen
    check_cases(tmp_path, chosen)


def test_operators_that_onnx_spells_out_in_ours_pass_too(cases, tmp_path):
    # Spelled out, these add 1 to a tiny number in their own dtype, and so cannot pass anywhere.
    chosen = [case for case in cases[None] if "small_log_probability" not in case.name]
    assert len(chosen) > 100
    check_cases(tmp_path, chosen)


def test_dropout_refuses_to_draw_random_numbers(cases, tmp_path):
    case = next(filter(draws_random_numbers, cases["Dropout"]))
    inputs = named("", case.model.graph.input, case.data_sets[0][0])
    assert "training mode" in refusal(tmp_path, case.model, inputs)


def test_manual_lists_exactly_the_operators_of_the_table():
    manual = (Path(__file__).parents[2] / "docs" / "evaluator.md").read_text()
    listed = {}
    for dtypes, names in re.findall(r"^\| ((?:floats|bool)[a-z, ]*) \| (.*) \|$", manual, re.M):
        for name, first in re.findall(r"(\w+)(?: \((\d+)\))?", names):
            listed[name] = (f"{first or FIRST_OPSET}-{LAST_OPSET}", dtypes)
    assert listed == TABLE
    assert f"opsets {FIRST_OPSET} to {LAST_OPSET}" in manual


def test_table_starts_each_operator_at_its_form_of_opset_7_or_its_introduction():
    history = collections.defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            history[schema.name].append(schema.since_version)
    for name, (opsets, _) in TABLE.items():
        first = max((each for each in history[name] if each <= 7), default=min(history[name]))
        assert opsets == f"{1 if name == 'LayerNormalization' else first}-{LAST_OPSET}", name


def test_every_stated_dtype_computes_as_numpy_does(tmp_path):
    random = np.random.default_rng(1)
    formulas = {
        "Add": np.add,
        "Sub": np.subtract,
        "Mul": np.multiply,
        "Max": np.maximum,
        "Less": np.less,
        "Mod": np.mod,
        "MatMul": np.matmul,
    }
    nodes, inputs, expected = [], {}, {}
    for label, dtype in DTYPES.items():
        if label == "BOOL":
            continue
        if label[0] in "IU":  # over the whole range, so that results wrap
            bounds = np.iinfo(dtype)
            a, b = random.integers(bounds.min, bounds.max, (2, 5, 5), dtype, endpoint=True) | 1
        else:
            a, b = (random.integers(-4, 4, (2, 5, 5)) + 0.5).astype(dtype)
        inputs |= {f"a{label}": a, f"b{label}": b}
        for operator, formula in formulas.items():
            nodes.append(helper.make_node(operator, [f"a{label}", f"b{label}"], [operator + label]))
            result = formula(a, b)
            expected[operator + label] = result if operator == "Less" else result.astype(dtype)
    model = model_of(nodes, inputs, {name: value.dtype for name, value in expected.items()}, 28)
    for name, actual in evaluate(tmp_path, model, inputs).items():
        np.testing.assert_array_equal(actual, expected[name], err_msg=name, strict=True)


def test_cast_between_every_pair_of_dtypes_agrees_with_numpy(tmp_path):
    nodes, inputs, expected = [], {}, {}
    for source, to in itertools.product(DTYPES, repeat=2):
        values = [0, 1, 2.75, 100, 127] if "F" in source else [0, 1, -3, 200, 40_000, -(2**40)]
        inputs[source] = np.array(values).astype(DTYPES[source])
        number = helper.np_dtype_to_tensor_dtype(np.dtype(DTYPES[to]))
        nodes.append(helper.make_node("Cast", [source], [f"{source}>{to}"], to=number))
        with np.errstate(over="ignore"):
            expected[f"{source}>{to}"] = inputs[source].astype(DTYPES[to])
    model = model_of(nodes, inputs, {name: value.dtype for name, value in expected.items()})
    for name, actual in evaluate(tmp_path, model, inputs).items():
        assert actual.tobytes() == expected[name].tobytes(), name


def test_exp_erf_and_tanh_are_within_four_units_in_the_last_place(tmp_path):
    sizes = np.concatenate([np.geomspace(1e-37, 1e37, 20_000), np.linspace(0, 110, 100_000)])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf]]).astype(np.float32)
    model = parse(
        "(float[n] x) => (float[n] e, float[n] f, float[n] t) { e = Exp(x) f = Erf(x) t = Tanh(x) }"
    )
    outputs = evaluate(tmp_path, model, {"x": np.append(x, np.float32("nan"))})
    for name, exact in {"e": np.exp, "f": np.vectorize(math.erf), "t": np.tanh}.items():
        with np.errstate(over="ignore"):
            expected = exact(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_array_max_ulp(outputs[name][:-1], expected, 4)
        assert np.isnan(outputs[name][-1])


def test_einsum_agrees_with_numpy_on_random_equations(tmp_path):
    random = np.random.default_rng(2)
    extents = dict(zip("abcdZ", (2, 3, 1, 4, 2), strict=True))
    nodes, inputs, expected = [], {}, {}
    for i in range(300):
        dotted = i % 3 == 0
        terms, names = [], []
        for j in range(random.integers(1, 5)):
            letters = random.choice(list(extents), random.integers(0, 5))
            batch = [(), (3,), (2, 1), (2, 3)][random.integers(4)] if dotted else ()
            terms.append("..." * dotted + "".join(letters))
            names.append(f"x{i}_{j}")
            shape = (*batch, *(extents[letter] for letter in letters))
            inputs[names[-1]] = random.integers(-3, 4, shape).astype(np.float64)
        equation = ", ".join(terms)
        if i % 2:
            used = random.permutation(sorted(set(equation) & set(extents)))
            equation += " -> " + "".join(used[: random.integers(0, 4)]) + "..." * dotted
        nodes.append(helper.make_node("Einsum", names, [f"y{i}"], equation=equation))
        expected[f"y{i}"] = np.asarray(np.einsum(equation, *(inputs[name] for name in names)))
    model = model_of(nodes, inputs, dict.fromkeys(expected, np.float64))
    assert_close(evaluate(tmp_path, model, inputs), expected, 0)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "y = Slice<starts = [1, -3], ends = [9, -1], axes = [0, 2]>(x)"),
        (9, "y = Clip<min = -0.5, max = 0.25>(x)"),
        (11, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis = 0>(x)"),
        (11, "t = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [4]>(t)"),
        (11, "t, y = Split<axis = 2, split = [1, 3]>(x)"),
        (11, "y = ReduceSum<axes = [0, 2], keepdims = 0>(x)"),
        (13, "y = ReduceMean<axes = [-1]>(x)"),
        (7, "y = Dropout<ratio = 0.5>(x)"),
    ],
)
def test_older_opsets_mean_what_they_mean_to_onnx_runtime(opset, body, tmp_path):
    model = parse(f"(float[2, 3, 4] x) => (float[] y) {{ {body} }}", opset)
    inputs = {"x": np.random.default_rng(3).normal(size=(2, 3, 4)).astype(np.float32)}
    assert_close(evaluate(tmp_path, model, inputs), reference(model, inputs))
