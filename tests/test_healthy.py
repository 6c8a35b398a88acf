"""A healthy reply arrives exactly, in the form that the client asked for."""

import gzip
import json
import random

from tests.support.case import ProxyTestCase, tool
from tests.support.replies import DONE, HANG, Reply, captured, event, frame, rows, says, whole

CAPTURES = json.loads(captured("index.json"))
AWKWARD = ["  two", "  \n\n", "\t", "é", "好的", "👩‍💻", "\u2028", "\x85", "\r\n", " end "]


def in_pieces(data, seed):
    cuts = sorted(random.Random(seed).sample(range(len(data)), min(40, len(data))))
    pieces = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return Reply([step for piece in pieces for step in (piece, 0.001)])


class CaptureTests(ProxyTestCase):
    def replay(self, name, seed=0, answer=None, **changes):
        self.start(in_pieces(captured(answer or name), seed), config="[retry]\nmax_retries = 0")
        capture = CAPTURES[name]
        response = self.request("POST", capture["path"], {**capture["request"], **changes})
        self.network.wait(1)
        return response

    def test_streams_arrive_byte_for_byte_however_they_are_split(self):
        names = [name for name in CAPTURES if name.startswith("chat-stream")]
        self.assertEqual(len(names), 9)
        for name in names:
            for seed in range(5):
                self.assertEqual(self.replay(name, seed).body, captured(name), name)

    def test_streams_add_up_to_the_reply_that_is_not_streamed(self):
        for name, stream in (
            ("chat.json", "chat-stream.sse"),
            ("chat.json", "chat-stream-progress.sse"),
            ("chat-prefill.json", "chat-stream-prefill.sse"),
            ("chat-tool-call.json", "chat-stream-tool-call.sse"),
        ):
            got, direct = self.replay(name, answer=stream).json, json.loads(captured(name))
            for reply in (got, direct):
                for call in reply["choices"][0]["message"].get("tool_calls", ()):
                    call["id"] = len(call["id"])
            self.assertEqual(got.keys(), direct.keys())
            self.assertEqual(got["choices"], direct["choices"])
            self.assertEqual(got["object"], "chat.completion")
            self.assertEqual(got["usage"]["total_tokens"], direct["usage"]["total_tokens"])

    def test_the_client_gets_nothing_that_only_we_asked_for(self):
        response = self.replay("chat-stream-no-usage.sse", answer="chat-stream-progress.sse")
        self.assertEqual(response.text, "The capital of France is Paris.")
        self.assertNotIn(b"usage", response.body)
        self.assertNotIn(b"prompt_progress", response.body)
        # As it does direct, the last chunk carries the timings.
        self.assertEqual(["timings" in chunk for chunk in response.chunks], [False] * 8 + [True])

    def test_errors_keep_their_status_and_body_and_are_no_stream(self):
        for name, capture in CAPTURES.items():
            if capture["status"] != 200:
                self.start(whole(captured(name), capture["status"], Retry_After="7"))
                response = self.request("POST", capture["path"], capture["request"])
                self.assertEqual(
                    (response.status, response.body), (capture["status"], captured(name))
                )
                self.assertEqual(response.headers["Retry-After"], "7")
                self.assertEqual(len(self.upstream.generations), 1)

    def test_an_error_frame_before_the_first_token_becomes_a_status(self):
        response = self.replay("error-mid-stream.sse")
        self.assertEqual(response.status, 500)
        self.assertIn("Failed to parse input", response.error)


class ExactnessTests(ProxyTestCase):
    def test_whitespace_and_wide_text_survive_a_read_that_ends_inside_a_character(self):
        data = b"".join(says(AWKWARD, reasoning=AWKWARD).steps)
        for delivery in ("auto", "live", "hold"):
            for ask in (self.stream, self.chat):
                bytewise = Reply([s for i in range(len(data)) for s in (data[i : i + 1], 1e-4)])
                self.start(bytewise, config=f"delivery = {delivery}")
                response = ask()
                self.network.wait(1)
                self.assertEqual((response.text, response.reasoning), ("".join(AWKWARD),) * 2)

    def test_real_healthy_outputs_are_untouched(self):
        for row in rows("outputs.jsonl"):
            if row["label"] == "healthy":
                reply = says(row["deltas"])
                self.start(reply, config="[detection]\ncheck_json = false")
                self.assertEqual(self.stream(row["prompt"]).body, b"".join(reply.steps), row["id"])

    def test_other_spellings_of_an_event_stream(self):
        plain = b"".join(says(AWKWARD).steps)
        for data, headers in (
            (gzip.compress(plain), {"Content-Encoding": "gzip"}),
            (plain.replace(b"\n", b"\r\n"), {}),
            (plain.replace(b"data: ", b"data:"), {}),
            (plain.replace(b"data: ", b":\n\n: OPENROUTER PROCESSING\nevent: x\ndata: "), {}),
            (event({"choices": []}) + plain, {"Content-Type": "application/json"}),
            (plain.removesuffix(DONE).rstrip(), {}),
        ):
            self.start(Reply([data], headers={"Content-Type": "text/event-stream", **headers}))
            response = self.stream()
            self.assertEqual((response.text, response.finishes), ("".join(AWKWARD), ["stop"]))
            self.assertIsNone(response.headers["Content-Encoding"])

    def test_the_reply_ends_at_done_whatever_follows(self):
        self.start(Reply([*says("Hello").steps, frame({"content": "leak"}), HANG]))
        response = self.stream()
        self.assertTrue(response.complete)
        self.assertEqual(response.text, "Hello")
        self.assert_nothing_is_left()

    def test_a_finished_reply_does_not_wait_long_for_its_usage(self):
        self.start(Reply([*says("Hello").steps[:-2], HANG]))
        response = self.stream()
        self.network.wait(3)
        self.assertEqual((response.complete, response.finishes), (True, ["stop"]))
        self.assert_nothing_is_left()

    def test_every_choice_with_its_logprobs_and_unknown_fields(self):
        def chunk(index, text, finish=None):
            choice = {"index": index, "delta": {"content": text, "note": text}, "extra": 7}
            choice |= {"logprobs": {"content": [{"token": text}]}, "finish_reason": finish}
            return event({"id": "a", "vendor": {"x": 1}, "choices": [choice]})

        steps = [chunk(1, "B"), chunk(0, "A"), chunk(0, "a", "stop"), chunk(1, "b", "length"), DONE]
        self.start(Reply(steps), Reply(steps))
        self.assertEqual(self.stream(n=2).body, b"".join(steps))
        reply = self.chat(n=2).json
        self.assertEqual(reply["vendor"], {"x": 1})
        self.assertEqual(
            reply["choices"][1],
            {
                "index": 1,
                "finish_reason": "length",
                "extra": 7,
                "logprobs": {"content": [{"token": "B"}, {"token": "b"}]},
                "message": {"role": "assistant", "content": "Bb", "note": "Bb"},
            },
        )

    def test_an_upstream_that_does_not_stream_still_serves_both_forms(self):
        direct = captured("chat-tool-call.json")
        self.start(whole(direct), whole(direct))
        self.assertEqual(self.chat(tools=[tool("get_weather")]).json, json.loads(direct))
        response = self.stream(tools=[tool("get_weather")])
        self.assertEqual(response.calls, [("get_weather", '{"city": "Paris"}')])
        self.assertEqual(response.usage["total_tokens"], 299)

    def test_each_token_leaves_as_it_comes(self):
        self.start(says(["One", " two", " three"], pace=1))
        response = self.stream()
        for expected in ("One", "One two", "One two three"):
            self.assertEqual(response.text, expected)
            self.network.wait(1)

    def test_a_clean_request_leaves_nothing_behind_and_reuses_its_connection(self):
        self.start(says("One"), says("Two"))
        self.assertEqual((self.stream().text, self.chat().text), ("One", "Two"))
        self.assertEqual(len(self.network.open_links(9091)), 1)
        self.assertEqual(self.retry_log, [])
        self.assert_nothing_is_left()
