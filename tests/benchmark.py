"""`make bench`: the report against the plain way to get only the original write-up's results."""

import argparse
import copy
import json
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from puzzle_helpers.training.warp import warp, warp_plane
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, RandomSampler, TensorDataset

from puzzle_helpers import load_puzzle
from puzzle_helpers.arrays import Splits
from puzzle_helpers.loading import find_puzzle
from puzzle_helpers.puzzle.encoder import DEFAULT_ENCODER, REVISION
from puzzle_helpers.training.recipe import Recipe, retrain

LOAD_ENCODER = f"""
from sentence_transformers import SentenceTransformer
encoder = SentenceTransformer({DEFAULT_ENCODER!r}, revision={REVISION!r}, local_files_only=True)
"""
ENCODE = LOAD_ENCODER + "import json, sys; encoder.encode(json.load(open(sys.argv[1])))"
ACTIVATIONS = "import sys, puzzle_helpers as p; p.load_puzzle(sys.argv[1]).activations()"
REPORT = "import sys, puzzle_helpers.cli as c; sys.exit(c.main())"


def plain_recipe(original, embeddings, plane, target, epochs):
    """The original's recipe in an ordinary loop, on the batches that ours sees. Mean losses."""
    head = copy.deepcopy(original).requires_grad_(False)
    head.layers[2:6].requires_grad_(True)
    optimiser = torch.optim.Adam(head.layers[2:6].parameters(), lr=0.01, weight_decay=0.001)
    embeddings, origin, read, target = (
        torch.tensor(array).float() for array in (embeddings, plane.origin, plane.read, target)
    )
    data = TensorDataset(embeddings, target, original.layers[:8](embeddings).detach())
    sampler = RandomSampler(data, generator=torch.Generator().manual_seed(0))
    loader, curve = DataLoader(data, batch_size=64, sampler=sampler), []
    for _ in range(epochs):
        losses = []
        for rows, place, anchor in loader:
            hidden = head.layers[:6](rows)
            shape = mse_loss((hidden - origin) @ read, place)
            loss = 0.05 * shape + mse_loss(head.layers[6:8](hidden), anchor)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        curve.append(np.mean(losses))
    return np.array(curve)


def timed(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def run(code, *args):
    """Seconds that a fresh Python takes, and the peak memory in GB of any process under it."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-c", code, *map(str, args)]
        process = psutil.Popen(command, stdout=log, stderr=log)
        while True:
            try:
                process.wait(0.25)
                break
            except psutil.TimeoutExpired:
                try:
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, *(member.memory_info().rss for member in family))
                except psutil.Error:
                    continue
        log.seek(0)
        if process.returncode:
            sys.exit(log.read())
    return time.perf_counter() - start, peak / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--puzzle")
    folder = find_puzzle(parser.parse_args().puzzle) or "practice"
    load_puzzle(folder).embed([str(time.time())])  # Downloads are not part of any timing.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PUZZLE_HELPERS_CACHE"] = f"{scratch}/cache"
        report = REPORT, "report", "--puzzle", folder, "--out", f"{scratch}/report"
        print("The report, with empty and then warm caches", flush=True)
        (cold, cold_memory), (warm, warm_memory) = run(*report), run(*report)
        ready = min(run(ACTIVATIONS, folder)[0] for _ in range(3))
        loading = min(run(LOAD_ENCODER)[0] for _ in range(3))

        print("The baseline, and the recipe in our loop", flush=True)
        puzzle = load_puzzle(folder)
        Path(scratch, "texts").write_text(json.dumps(list(np.concatenate(puzzle.texts))))
        encoding = run(ENCODE, f"{scratch}/texts")[0]
        activations, labels = puzzle.activations(), puzzle.labels_of("country")
        plane = warp_plane(activations.train, labels.train)
        goal = Splits(*map(warp, activations.map(plane.coordinates), labels))
        inputs = puzzle.head, puzzle.embeddings.train, plane, goal.train
        plain, plain_curve = timed(plain_recipe, *inputs, 1000)
        os.environ["PUZZLE_HELPERS_CACHE"] = f"{scratch}/another cache"
        fast, ours = timed(retrain, puzzle, plane, goal, Recipe())

    baseline, apart = encoding + plain, np.abs(ours.losses / plain_curve - 1)
    print(f"\n{platform.machine()}, {os.cpu_count()} cores, torch {torch.__version__}")
    print(f"Baseline: {baseline:.0f} s ({encoding:.0f} s to encode, {plain:.0f} s to train)")
    print(f"Loss curves apart: {apart[0]:.3%} in epoch 1, median {np.median(apart):.2%}")
    print("\n| What | Ours | Against | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for what, seconds, against, target in [
        ("The recipe's training", fast, plain, 0.5),
        ("Report, empty caches", cold, baseline, 1.5),
        ("Report, warm caches", warm, baseline, 0.25),
        ("Fresh Python to activations", ready, loading, 0.3),
    ]:
        verdict = f"at most {target}: {'met' if seconds <= target * against else 'missed'}"
        print(
            f"| {what} | {seconds:.1f} s | {against:.1f} s | {seconds / against:.2f} | {verdict} |"
        )
    memory = max(cold_memory, warm_memory)
    print(
        f"| Peak memory | {memory:.2f} GB | | | under 2 GB: {'met' if memory < 2 else 'missed'} |"
    )


if __name__ == "__main__":
    main()
