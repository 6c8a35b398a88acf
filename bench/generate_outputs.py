"""Collect a real model's greedy outputs, as rows that still need their labels.

python -m bench.generate_outputs http://127.0.0.1:9091 > unlabelled.jsonl
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from urllib.request import Request, urlopen

PROMPTS = Path(__file__).parent / "data" / "generation-prompts.txt"
TOKEN_CAP = 800


def generate(url: str, prompt: str) -> dict[str, object]:
    body = {
        "messages": [{"role": "user", "content": prompt}],
        "temperature": 0,
        "max_tokens": TOKEN_CAP,
        "stream": True,
    }
    request = Request(f"{url}/v1/chat/completions", json.dumps(body).encode())
    with urlopen(request) as response:
        frames = [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]
    choices = [choice for frame in frames for choice in frame.get("choices", [])]
    return {
        "finish_reason": choices[-1]["finish_reason"],
        "prompt": prompt,
        "deltas": [text for choice in choices if (text := choice["delta"].get("content"))],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="a running llama-server")
    parser.add_argument("--slots", type=int, default=8, help="requests at a time")
    options = parser.parse_args()
    prompts = PROMPTS.read_text(encoding="utf-8").splitlines()
    with ThreadPoolExecutor(options.slots) as pool:
        numbers = {pool.submit(generate, options.url, text): n for n, text in enumerate(prompts)}
        for done in as_completed(numbers):
            print(json.dumps({"id": f"g{numbers[done]:03}", **done.result()}), flush=True)


if __name__ == "__main__":
    main()
