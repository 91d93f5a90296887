"""Times an example's compiled function beside its twin in eager PyTorch, on one thread."""

import statistics
import time

ROUNDS = 41


def compare_with_pytorch(ours, make_theirs, calls) -> None:
    """They take turns at all the calls, and the ratio is the median over the rounds."""
    try:
        import torch
    except ImportError:
        print("To time this beside PyTorch, install the bench extra.")
        return
    torch.set_num_threads(1)

    def seconds(function):
        start = time.perf_counter()
        for arguments in calls:
            function(*arguments)
        return (time.perf_counter() - start) / len(calls)

    with torch.inference_mode():
        theirs = make_theirs(torch)
        rounds = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)]
    mine, other = (1e6 * statistics.median(times) for times in zip(*rounds, strict=True))
    ratio = statistics.median(b / a for a, b in rounds)
    print(f"Tilewright {mine:.0f} us a call, eager PyTorch {other:.0f} us: {ratio:.1f}x as fast")
