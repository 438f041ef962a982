"""The examples of docs/plug-ins.md, which the tests of each framework run."""

import re

from support import ROOT

PAGE = ROOT / "docs/plug-ins.md"


def run(words, **names):
    """Runs the one example that has `words`, among `names`. Returns the names that it leaves."""
    examples = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text())
    (code,) = [example for example in examples if words in example]
    exec(compile(code, PAGE.name, "exec"), names := {"__name__": __name__, **names})
    return names
