"""Converting GPT-2 from a file of torch.save() to safetensors: ckpt-save beside torch.load() with
save_file(), in turns. The file is in the page cache. It needs PyTorch and Transformers.

Each runs in a new process. PyTorch's side is also timed without its imports, with and without a
sync of the result, which ckpt-save always makes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WRITE = """
import sys, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
torch.save(model.state_dict(), sys.argv[1])
"""
PEER = """
import os, sys, time, torch, safetensors.torch
start = time.perf_counter()
state = torch.load(sys.argv[1])
state["lm_head.weight"] = state["lm_head.weight"].clone()  # save_file refuses tied weights
safetensors.torch.save_file(state, sys.argv[2])
written = time.perf_counter()
os.fsync(os.open(sys.argv[2], os.O_RDONLY))
print(written - start, time.perf_counter() - start)
"""


def run(*command: str | Path) -> tuple[float, int, list[float]]:
    """Its seconds, its MiB at the peak, and the numbers that it prints. It writes its last word."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{command[0]} failed")
    os.remove(command[-1])
    os.sync()
    return seconds, usage.ru_maxrss // 1024, [float(word) for word in printed.split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of ckpt-save")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", default=".", help="where to write")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=asked.folder) as scratch:
        source, out = Path(scratch, "gpt2.pt"), Path(scratch, "model.safetensors")
        subprocess.run([sys.executable, "-c", WRITE, source], check=True)
        os.sync()
        rounds = [
            (
                run(asked.program, source, "--quiet", "-o", out),
                run(sys.executable, "-c", PEER, source, out),
            )
            for _ in range(asked.rounds)
        ]
    seconds = statistics.median(ours[0] for ours, _ in rounds)
    print(f"ckpt-save: {seconds:.2f} s, {max(ours[1] for ours, _ in rounds)} MiB")
    print(f"PyTorch: {max(peer[1] for _, peer in rounds)} MiB; its time as a multiple of ours:")
    for index, label in enumerate(["the process", "the calls alone", "the calls and a sync"]):
        ratios = [[peer[0], *peer[2]][index] / ours[0] for ours, peer in rounds]
        print(
            f"  {label:21} {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
