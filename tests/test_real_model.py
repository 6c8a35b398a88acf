"""Against a real llama-server and a tiny model, read with the openai SDK."""

import json
from contextlib import ExitStack

import openai
from twisted.trial.unittest import SynchronousTestCase

from tests.support.case import scratch_folder
from tests.support.process import llama_server, proxy
from tests.support.replies import DATA, rows

FLAGS = ("-np", 1, "-c", 2048, "-t", 1)


class RealModelTests(SynchronousTestCase):
    def start(self, *flags):
        self.stack = ExitStack()
        self.addCleanup(self.stack.close)
        self.folder = scratch_folder(self)
        self.server = self.stack.enter_context(llama_server(*FLAGS, *flags))
        config = f"[server]\nupstream_url = {self.server.url}"
        self.direct = self.client(self.server.url)
        self.proxied = self.client(self.stack.enter_context(proxy(self.folder, config)).url)

    def client(self, url):
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
        completions = self.stack.enter_context(client).chat.completions

        def create(prompt, **fields):
            messages = [{"role": "user", "content": prompt}]
            return completions.create(model="m", messages=messages, temperature=0, **fields)

        return create

    def retry_log(self):
        path = self.folder / "retry_log_local.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def test_greedy_text_is_the_same_as_direct(self):
        self.start()
        fresh = {"max_tokens": 40, "extra_body": {"cache_prompt": False}}
        for prompt in ("Write a Python function that adds two numbers.", "用中文问好。"):
            direct, proxied = self.direct(prompt, **fresh), self.proxied(prompt, **fresh)
            self.assertEqual((proxied.choices, proxied.usage), (direct.choices, direct.usage))
            streams = (
                create(prompt, stream=True, **fresh) for create in (self.direct, self.proxied)
            )
            self.assertEqual(*([chunk.choices for chunk in stream] for stream in streams))
        self.assertEqual(self.retry_log(), [])

    def test_a_real_loop_is_stopped_retried_and_logged(self):
        self.start()
        [row] = (row for row in rows("outputs.jsonl") if row["id"] == "p026")
        chunks = list(self.proxied(row["prompt"], stream=True, max_tokens=200))
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        self.assertEqual(len({chunk.id for chunk in chunks}), 1)
        self.assertNotIn("I'm leaving home, I'm leaving home,\n" * 3, text)
        self.stack.close()
        change = self.retry_log()[0]["adjustments"][0]
        self.assertEqual((change["issue"], change["new_value"]), ("repetition", 0.8))

    def test_a_truncated_answer_goes_on_as_if_it_had_never_been_cut(self):
        self.start()
        prompt = "Write a Python class for a doubly linked list with insert and search methods."
        continued = self.proxied(prompt, max_tokens=66)
        self.assertGreater(continued.usage.completion_tokens, 66)
        uncut = self.direct(prompt, max_tokens=continued.usage.completion_tokens)
        self.assertEqual(continued.choices[0].message, uncut.choices[0].message)
        self.assertEqual(continued.usage.total_tokens, uncut.usage.total_tokens)

    def test_a_loop_in_the_thinking_ends_in_an_answer(self):
        self.start("--chat-template-file", DATA / "thinking.jinja")
        # The bias leaves the model no way out of its loop but the one that we force.
        stuck = {"logit_bias": {" again": 12}, "max_tokens": 400}
        with self.proxied("Say hello.", stream=True, **stuck) as stream:
            self.assertTrue(any(chunk.choices[0].delta.content for chunk in stream))
        self.stack.close()
        self.assertEqual(self.retry_log()[0]["adjustments"][0]["issue"], "repetition")

    def test_killing_the_server_mid_reply_is_an_error_and_a_restart_is_served(self):
        self.start()
        stream = self.proxied("Write a long story about a fox.", stream=True)
        next(stream)
        self.server.kill()
        self.assertRaises(openai.APIError, list, stream)
        refused = self.assertRaises(openai.APIStatusError, self.proxied, "Hi")
        self.assertEqual(refused.status_code, 502)
        self.stack.enter_context(llama_server(*FLAGS, port=self.server.port))
        reply = self.proxied("What is the capital of France?", max_tokens=12)
        self.assertIn("Paris", reply.choices[0].message.content)
