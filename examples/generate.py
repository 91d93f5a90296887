"""Answers a prompt with a Llama-style language model, a token at a time.

    python examples/generate.py "Why is the sky blue?" --weights int4

It needs `transformers`, for the tokenizer and the download. `llama.py` builds the model.
"""

import argparse
import sys
import time
from pathlib import Path

import llama
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

import tilewright as tw

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Explain in a few paragraphs why the sky is blue."


def fetch(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    return Path(snapshot_download(model, allow_patterns=["*.json", "*.safetensors", "*.txt", "*.jinja"]))


def encode(tokenizer, prompt: str) -> list[int]:
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        return tokenizer.encode(text, add_special_tokens=False)
    return tokenizer.encode(prompt)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    parser.add_argument("--tokens", type=int, default=100, help="the most to generate")
    parser.add_argument("--weights", choices=["float16", "bfloat16", "int8", "int4"], help="default: float32")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")

    folder = fetch(arguments.model)
    tokenizer, (config, weights) = AutoTokenizer.from_pretrained(folder), llama.load(folder)
    prompt, began = encode(tokenizer, arguments.prompt), time.perf_counter()
    model = tw.compile(llama.build(config, weights), threads=arguments.threads, weights=arguments.weights)
    del weights
    print(f"compiled in {time.perf_counter() - began:.1f} s, once for every length\n")

    answer, shown, times, began = [], "", [], time.perf_counter()
    for token in llama.greedy(model, config, prompt, arguments.tokens):
        times.append(time.perf_counter() - began)
        if token == tokenizer.eos_token_id:
            break
        answer.append(token)
        # A character can take several tokens, and shows as U+FFFD until it is whole.
        text = tokenizer.decode(answer).rstrip("\ufffd")
        print(text[len(shown) :], end="", flush=True)
        shown, began = text, time.perf_counter()
    first, *rest = times
    print(f"\n\nprompt: {len(prompt)} tokens at {len(prompt) / first:.0f} a second, threads: {model.threads}")
    if rest:
        print(f"answer: {len(rest)} more tokens at {len(rest) / sum(rest):.1f} a second")


if __name__ == "__main__":
    try:
        main()
    except (tw.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
