"""What a copy head adds to a chat model's CPU time and peak memory on a long prompt, a process a run."""

import argparse
import multiprocessing
import resource
import time


def run(name, tokens, has_head):
    import torch
    from transformers import AutoModelForCausalLM

    import pgn_hf

    if has_head:
        model, _ = pgn_hf.add_copy_head(name)
        torch.nn.init.normal_(model.copy_head.gate_weight, std=0.01)  # A fresh head would skip the mixture.
    else:
        model = AutoModelForCausalLM.from_pretrained(name)
    ids = torch.randint(100, 10_000, (1, tokens), generator=torch.Generator().manual_seed(0))
    model.generate(ids[:, :8], max_new_tokens=2)
    start = time.process_time()
    model.generate(ids, max_new_tokens=64, min_new_tokens=64)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    for has_head in (False, True) * arguments.rounds:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, memory = pool.apply(run, (arguments.model, arguments.tokens, has_head))
        print(f"{'with the head' if has_head else 'bare':14}{seconds:6.1f} CPU seconds{memory:8.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
