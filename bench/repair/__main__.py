"""python -m bench.repair [loops] [uncapped] [resend] [names] [code] [truncation] [--texts FILE]

Runs the proxy in front of a real llama-server with the test model. All of it takes about half an
hour on two cores, with a build that uses AVX2.
"""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import mean

from bench.repair import cases
from bench.repair.judge import ends_well, misspelt, names_in
from bench.repair.relay import ask, relay
from tests.support.process import llama_server, proxy
from tests.support.replies import prefill_of

SLOTS = 8
CAP = 800
TRUNCATING_CAP = 200
DRY = {"dry_multiplier": 0.8, "dry_base": 1.75, "dry_allowed_length": 2}


def in_parallel(work, items):
    with ThreadPoolExecutor(SLOTS) as pool:
        return list(pool.map(work, items))


@contextmanager
def guarded(server, config=""):
    """Yields the proxy's URL, and the traces of what it asks of `server`."""
    with (
        relay(server) as counter,
        tempfile.TemporaryDirectory() as folder,
        proxy(Path(folder), f"[server]\nupstream_url = {counter.url}\n{config}") as process,
    ):
        yield process.url, counter.traces


def report(label, work, prompts, traces, texts):
    """Batching changes greedy text a little, so prompts that go well this time are left out."""
    rows = []
    for prompt, (text, finish) in zip(prompts, in_parallel(work, prompts), strict=True):
        trace = traces[prompt]
        if len(trace.bodies) > 1 or finish != "stop":
            new = text.removeprefix(prefill_of(trace.bodies[min(1, len(trace.bodies) - 1)]))
            row = {"run": label, "prompt": prompt, "text": text, "new": new, "finish": finish}
            rows.append({**row, "well": ends_well(new, finish), "tokens": trace.counts})
    well, tokens = sum(row["well"] for row in rows), mean(sum(row["tokens"]) for row in rows)
    print(f"| {label} | {well} of {len(rows)} | {tokens:.0f} |", flush=True)
    texts += rows


def loops(server, texts):
    with guarded(server) as (url, traces):
        for label, prompts in (("held out", cases.HELD_OUT), ("tuned on", cases.TUNED_ON)):
            report(f"llamadyn, {label}", partial(ask, url, max_tokens=CAP), prompts, traces, texts)


def uncapped(server, texts):
    """As most clients ask. The context is then the only limit."""
    with guarded(server) as (url, traces):
        report("llamadyn, held out, no cap", partial(ask, url), cases.HELD_OUT, traces, texts)


def resend(server, texts):
    with relay(server) as counter:

        def to_the_cap_and_again(prompt):
            first = ask(counter.url, prompt, max_tokens=CAP)
            return first if first[1] == "stop" else ask(counter.url, prompt, max_tokens=CAP, **DRY)

        report("Plain DRY, held out", to_the_cap_and_again, cases.HELD_OUT, counter.traces, texts)


def names(server, texts):
    """Takes the proxy's own retry after a loop, and leads the model on to quote a name."""
    with guarded(server) as (url, traces):

        def quotes(case):
            prompt, lead_in, name = case
            traces[prompt].first_attempt = cases.PROSE_LOOP
            ask(url, prompt, max_tokens=CAP)
            retry = traces[prompt].bodies[1]
            user, kept = retry["messages"]
            led = {**retry, "max_tokens": 30}
            led["messages"] = [user, {**kept, "content": kept["content"] + lead_in}]
            plain = {"dry_multiplier": 0, "repeat_penalty": 1}
            everywhere = {"dry_penalty_last_n": 1024, "repeat_last_n": 1024}
            replies = [ask(server, prompt, **{**led, **how})[0] for how in ({}, plain, everywhere)]
            texts.append({"run": "names", "prompt": prompt, "text": replies})
            return [name in reply for reply in replies]

        exact = in_parallel(quotes, cases.NAMES)
    labels = ("llamadyn's retry", "No penalty", "The same penalties over the prompt too")
    for label, column in zip(labels, zip(*exact, strict=True), strict=True):
        print(f"| {label} | {sum(column)} of {len(column)} |")


def code(server, texts):
    """Plays half a function and then a loop, and lets the model finish it through the proxy."""
    with guarded(server) as (url, traces):

        def keeps_names(case):
            prompt, start, looping_line = case
            traces[prompt].first_attempt = start + looping_line * 200
            text, finish = ask(url, prompt, max_tokens=CAP)
            new = text.removeprefix(start).partition("```")[0]
            wrong = misspelt(names_in(start), new)
            texts.append({"run": "code", "prompt": prompt, "text": text, "wrong": sorted(wrong)})
            return ends_well(text, finish), not wrong

        cured, exact = zip(*in_parallel(keeps_names, cases.CODE), strict=True)
    print(f"| Ends well | {sum(cured)} of {len(cured)} |")
    print(f"| No misspelt name | {sum(exact)} of {len(exact)} |")


def truncation(server, texts):
    with guarded(server, "[retry]\nmax_retries = 3") as (url, traces):
        complete = partial(ask, url, max_tokens=TRUNCATING_CAP)
        replies = dict(zip(cases.LONG, in_parallel(complete, cases.LONG), strict=True))
    # An answer that also looped or was cut in plain prose is not what this measures.
    cut = [
        prompt
        for prompt, trace in traces.items()
        if len(trace.bodies) > 1 and not any("dry_base" in body for body in trace.bodies)
    ]
    report("Continued", replies.get, cut, traces, texts)
    with relay(server) as counter:

        def again_with_more(prompt):
            for retry in range(4):
                reply = ask(counter.url, prompt, max_tokens=int(TRUNCATING_CAP * 1.5**retry))
                if reply[1] == "stop":
                    break
            return reply

        report("Generated again", again_with_more, cut, counter.traces, texts)


def main():
    runs = {run.__name__: run for run in (loops, uncapped, resend, names, code, truncation)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("runs", nargs="*", default=list(runs))
    parser.add_argument("--texts", type=Path, help="write the replies here, to read them")
    parser.add_argument("--server", help="the URL of a llama-server that is already running")
    options = parser.parse_args()
    texts = []
    with ExitStack() as stack:
        flags = ("-np", SLOTS, "-c", SLOTS * 2048, "-fa", "off")
        server = options.server or stack.enter_context(llama_server(*flags)).url
        for name in options.runs:
            print(f"\n{name}:", flush=True)
            runs[name](server, texts)
    if options.texts:
        options.texts.write_text("".join(json.dumps(row) + "\n" for row in texts))


if __name__ == "__main__":
    main()
