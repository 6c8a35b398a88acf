"""The streaming loop detector, on whole kinds of stuck and of healthy text."""

import json
import random
from itertools import pairwise, product
from pathlib import Path
from string import ascii_lowercase

from hypothesis import given, settings
from hypothesis import strategies as st
from twisted.trial.unittest import SynchronousTestCase

from llamadyn.guard.loops import LoopDetector
from llamadyn.guard.markup import Markup

LEAD = "Here is what I found:\n\n"
SENTENCE = "I should check the configuration file again.\n"
CHORUS = (
    "Carry me home, carry me home\nOver the hills where the wild winds roam\n"
    "Light up the window, leave on the light\nI will be with you by Saturday night\n\n"
)


def words(size, seed=0):
    """About `size` characters of prose that does not repeat."""
    chance = random.Random(seed)
    text = ""
    while len(text) < size:
        picked = ("".join(chance.choices(ascii_lowercase, k=chance.randint(3, 8))) for _ in "1" * 7)
        text += " ".join(picked).capitalize() + ". "
    return text[: size - 2].rstrip(". ") + ".\n"


def block(lines):
    names = words(lines * 8).replace(".", "").split()
    return "".join(f"    {name} = load({n}, '{name}')\n" for n, name in enumerate(names[:lines]))


def numbered(template, count, start=1):
    return "".join(template.replace("#", str(n)) for n in range(start, start + count))


def nested(lines, levels, indent="  "):
    return "".join(f"{indent * level}{line}\n" for level in range(levels) for line in lines)


def misspelt(unit, copies, rate):
    chance = random.Random(1)
    return "".join(
        chance.choice("aeiou") if letter.isalpha() and chance.random() < rate else letter
        for letter in unit * copies
    )


def forms(text):
    """As (text, is it tool arguments): bare, fenced, and escaped in a call."""
    yield LEAD + text, False
    yield f"{LEAD}```\n{text}\n```\n", False
    yield json.dumps({"content": text}, ensure_ascii=False), True


class Stream:
    """Feeds a text as a gate would, and remembers what happened."""

    def __init__(self, text, arguments=False, *, cuts=None, request="", wary=False):
        markup = Markup()
        is_code = (lambda offset: True) if arguments else markup.is_code
        detector = LoopDetector(is_code, request.__contains__, wary=wary)
        self.loop = None
        self.released = self.read = 0
        self.doubts = []
        for start, end in pairwise([0, *(range(4, len(text), 4) if cuts is None else cuts), None]):
            delta = text[start:end]
            markup.feed(delta)
            self.read += len(delta)
            self.loop = detector.feed(delta)
            if self.loop:
                break
            doubt = detector.doubt_from
            self.doubts.append(doubt)
            self.released = max(self.released, self.read if doubt is None else doubt)


class LoopCase(SynchronousTestCase):
    def assertStopped(self, text, within, arguments=False, **options):
        stream = Stream(text, arguments, **options)
        self.assertIsNotNone(stream.loop, text[:120])
        self.assertLessEqual(stream.read, within, text[:120])
        return stream

    def assertStoppedInAnyForm(self, text, within):
        for form, arguments in forms(text):
            self.assertStopped(form, within, arguments)

    def assertHealthy(self, *texts):
        for text in texts:
            for form, arguments in forms(text):
                self.assertIsNone(Stream(form, arguments, cuts=[]).loop, form[:120])


class ExactLoopTests(LoopCase):
    def test_first_copy_is_kept(self):
        loop = Stream(LEAD + SENTENCE * 50).loop
        self.assertEqual((loop.keep, loop.period), (len(LEAD + SENTENCE), len(SENTENCE)))
        self.assertEqual(loop.detail, f"8 copies of {SENTENCE!r}")

    def test_offsets_count_characters(self):
        lead, unit = "Привет 🙂\ud83d:\n", "Надо ещё раз проверить настройки.\n"
        loop = Stream(lead + unit * 50).loop
        self.assertEqual((loop.keep, loop.period), (len(lead + unit), len(unit)))

    def test_paragraphs_by_the_fourth_copy(self):
        for size in 300, 511, 513, 1000, 4000, 8192, 16000:
            unit = words(size)
            loop = self.assertStopped(LEAD + unit * 5, 4 * size).loop
            self.assertEqual((loop.keep, loop.period), (len(LEAD + unit), len(unit)))

    def test_code_blocks_by_the_fourth_copy(self):
        for lines in 30, 90, 300:
            self.assertStoppedInAnyForm(block(lines) * 6, 4 * len(block(lines)))

    def test_unit_that_repeats_within_itself(self):
        for unit in (SENTENCE * 3 + "\n", block(4) * 2 + "=" * 200 + "\n" + block(9)):
            self.assertStoppedInAnyForm(unit * 40, 2600)

    def test_scripts_without_spaces(self):
        for unit in "好的我明白了", "そのために、", "ฉันเข้าใจแล้ว":
            self.assertStopped(unit * 200, 140)
            self.assertStoppedInAnyForm(unit * 200, 350)

    def test_rows_of_joined_values(self):
        for row in "      - 80:8000\n", "a = 1\nb = 2\nc = 3\n", "10:30 - 11:45\n":
            self.assertStoppedInAnyForm(row * 300, 900)
            self.assertHealthy(row * 20)

    def test_code_that_only_looks_like_values(self):
        for unit in "    Empty(Empty),\n", "None(None), ", r"\s*#", r"\d+\.":
            self.assertStoppedInAnyForm(unit * 300, 700)

    def test_one_character(self):
        for character in "/!a0═好🙂":
            self.assertStoppedInAnyForm(character * 2000, 500)

    def test_whitespace(self):
        mixed = "".join(random.Random(0).choices(" \n\t\r", k=3000))
        for blanks in " " * 3000, "\n" * 3000, "\n    " * 600, mixed:
            self.assertStoppedInAnyForm('{"a": 1' + blanks, 700)
            self.assertLessEqual(Stream('{"a": 1' + blanks).loop.keep, 16)

    def test_one_huge_delta(self):
        self.assertEqual(Stream(SENTENCE * 7000, cuts=[]).loop.keep, len(SENTENCE))

    def test_prose_gets_less_patience_than_code(self):
        self.assertLess(Stream(SENTENCE * 50).read, Stream("```\n" + SENTENCE * 50).read * 0.7)


class InexactLoopTests(LoopCase):
    def test_counters(self):
        for item in "#. Check the logs\n", "#) 检查日志文件\n", f"#. {words(200)}":
            stream = self.assertStopped(LEAD + numbered(item, 300, 41), 1700)
            self.assertEqual(stream.loop.keep, len(LEAD + numbered(item, 1, 41)))
        self.assertStopped(numbered("Attempt # failed, so I will try again. ", 300), 1700)
        self.assertStoppedInAnyForm(numbered("#. Check the logs\n", 900, 41), 2500)

    def test_counters_over_several_items(self):
        items = ("Check the logs for errors.", "Restart the service.", "Wait for it to come up.")
        text = "".join(f"{n + 1}. {items[n % 3]}\n" for n in range(40))
        self.assertIsNotNone(Stream(LEAD + text).loop)

    def test_counters_over_items_with_nested_bullets(self):
        item = "#. Checkmate:\n" + "    - The king is in check.\n" * 2
        self.assertStopped(LEAD + numbered(item, 60), 700)

    def test_growing_names(self):
        for line, piece in (
            ("    total# = models.DateField(null=True)\n", "_modified"),
            ("def getUser#(self):\n    return self.user\n\n", "ById"),
            ("It was a# long day.\n", " very"),
        ):
            lines = [line.replace("#", piece * n) for n in range(40)]
            self.assertStoppedInAnyForm("".join(lines), 900)
            self.assertEqual(Stream("".join(lines)).loop.keep, len("".join(lines[:2])))

    def test_blocks_that_nest_without_end(self):
        blocks = ['"query": {'], ["<node>", "<name>Zoë</name>", "<children>"]
        for lines, indent in product(blocks, ("  ", "    ", "\t")):
            limit = len(json.dumps(nested(lines, 32, indent)))
            self.assertStoppedInAnyForm(nested(lines, 60, indent), limit)
            loop = Stream(LEAD + nested(lines, 60, indent)).loop
            self.assertEqual(loop.keep, len(LEAD + nested(lines, 1)))

    def test_shuffled_sentences(self):
        sentences = [words(60, seed) for seed in range(5)]
        lead = words(500, 9)
        text = lead + "".join(random.Random(0).choices(sentences, k=200))
        loop = self.assertStopped(text, 5000).loop
        self.assertTrue(len(lead) < loop.keep < len(lead) + 1000, loop)

    def test_shuffled_sentences_that_share_a_number(self):
        sentences = [f"Plan 24 is {words(70, seed)}" for seed in range(5)]
        self.assertStopped("".join(random.Random(0).choices(sentences, k=200)), 6000)

    def test_whatever_never_ends_is_stopped(self):
        chance = random.Random(0)
        statements = block(5).splitlines(keepends=True)
        for text in (
            "0, " * 3000,
            "| name |" + " " * 3000,
            ("0 " * 32 + "\n") * 200,
            numbered("#, ", 12000),
            numbered("| # | # |\n", 5000),
            numbered("case #: return #;\n", 1000),
            numbered("# is the next one\n", 1000),
            "".join(chance.choices(statements, k=3000)),
            words(20000) * 6,
        ):
            for form, arguments in forms(text):
                self.assertIsNotNone(Stream(form, arguments, cuts=[]).loop, form[:80])


class WaryTests(LoopCase):
    def test_misspelt_prose(self):
        for unit, rate in product((SENTENCE, words(250)), (0.02, 0.05, 0.08)):
            text = LEAD + unit + misspelt(unit, 60, rate)
            loop = self.assertStopped(text, 1000 + 8 * len(unit), wary=True).loop
            self.assertLess(loop.keep, len(LEAD) + 5 * len(unit))

    def test_misspelt_code(self):
        unit = "    result = client.fetch(url, timeout=limit)\n    print(result.status)\n"
        self.assertStopped("```\n" + misspelt(unit, 100, 0.01), 4500, wary=True)

    def test_exact_loop_is_stopped_sooner(self):
        self.assertLess(Stream(SENTENCE * 50, wary=True).read, Stream(SENTENCE * 50).read)

    def test_kept_text_is_no_new_loop(self):
        grid = ("0, " * 20 + "\n") * 20
        for kept in SENTENCE * 2, words(900) * 2, grid, numbered("case #: return #;\n", 60):
            self.assertIsNone(Stream(kept + words(3000, 5), wary=True).loop)


class HealthyTests(LoopCase):
    def test_dividers_and_table_rules(self):
        self.assertHealthy(*(mark * width for mark in "═-=*#█ " for width in (120, 300)))
        for columns, cell in product((12, 40), ("---|", " :---: |", "-" * 30 + "|")):
            self.assertHealthy("|" + cell * columns + "\n")

    def test_deep_structures(self):
        chain = None
        for _ in range(20):
            chain = {"type": "Sum", "left": chain}
        self.assertHealthy(json.dumps(chain, indent=2), nested(["*"], 60), nested(["["], 60))

    def test_blank_lines(self):
        self.assertHealthy("<ul>" + "\n" * 150 + "</ul>")

    def test_padded_tables(self):
        rows = ("Option", "-" * 900, words(900).strip(), "short")
        self.assertHealthy("".join(f"| name | {cell:900} |\n" for cell in rows))

    def test_grids(self):
        cells = "0 ", "0, ", "0", "0.0, ", ". ", "| 0 ", "|   ", "⬜", "None, ", "X ", "口"
        for size, cell in product((20, 32, 50), cells):
            self.assertHealthy((cell * size + "\n") * size)
        self.assertHealthy(json.dumps([[0] * 32] * 32), json.dumps([[0] * 32] * 32, indent=2))

    def test_maps_of_one_tile_and_boards_of_empty_cells(self):
        self.assertHealthy(("  [" + ", ".join(['"grass"'] * 16) + "],\n") * 16)
        self.assertHealthy('    <div class="cell"></div>\n' * 64)

    def test_arrays(self):
        for value in "0", "0x00", "-1", "0.0f", "null", "false", '""', "255", "{0, 0}":
            self.assertHealthy(f"[{', '.join([value] * 256)}]", f"  {value},\n" * 256)
        self.assertHealthy(str([0] * 1024), str(list(range(2000))), "iVBOR" + "A" * 2500 + "==")

    def test_blocks_that_differ_in_their_numbers(self):
        for template, count in product(
            (
                "    case #:\n        return handle_#(value);\n",
                "case #: return #;\n",
                "  case #:\n",
                "def test_case_#():\n    result = parse(load('case_#'))\n    assert result.ok\n\n",
                "| # | Item # | in stock |\n",
                "| # | #.5 | 1# |\n",
                '{"id": #, "name": "user#", "active": true},\n',
                "#,user#,active\n",
                "2024-05-01 10:00:# INFO request # served\n",
                "- name: worker-#\n  port: 80#\n",
            ),
            (40, 60, 120),
        ):
            self.assertHealthy(numbered(template, count))

    def test_measurements_of_any_length(self):
        chance = random.Random(0)
        for row in ("{},{}.{}\n", '  {{"id": {}, "price": {}, "stock": {}}},\n'):
            rows = (row.format(n, *chance.sample(range(1000), 2)) for n in range(5000))
            self.assertHealthy("".join(rows))

    def test_blocks_that_differ_in_a_name(self):
        names = words(600).lower().replace(".", "").split()[:60]
        self.assertHealthy("".join(f"def test_{name}():\n{block(6)}\n" for name in names))

    def test_prose_that_counts(self):
        self.assertHealthy(
            "".join(f"7 times {n} is {7 * n}.\n" for n in range(1, 101)),
            numbered("March #: no appointments\n", 31),
            "".join(
                f"{n} bottles of beer on the wall, {n} bottles of beer.\n"
                f"Take one down and pass it around, {n - 1} bottles of beer on the wall.\n\n"
                for n in range(99, 0, -1)
            ),
        )

    def test_search_and_replace(self):
        for lines in 5, 40, 200:
            old = block(lines)
            new = old.replace("load(3,", "read(3,")
            self.assertHealthy(f"<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n")

    def test_debug_lines_and_string_building(self):
        self.assertHealthy(
            'console.log("DEBUG: got here");\n' * 12,
            "    print('-' * 40)\n" * 16,
            "".join(f"out += '{n}' + NL + I1 + '}}' + NL + NL + I1\n" for n in words(400).split()),
            "text = head" + " + NL + I1 + '}' + NL + NL + I1" * 12,
        )

    def test_songs(self):
        verses = [words(160, seed).replace(". ", "\n") + "\n" for seed in range(6)]
        gifts = [f"{words(24, seed)[:-2]},\n" for seed in range(12)]
        self.assertHealthy(
            CHORUS.join(verses) + CHORUS * 4,
            verses[0] + "Carry me home, oh carry me home\n" * 8,
            "".join(
                f"On the {day} day of winter my true love gave to me\n{''.join(gifts[n::-1])}\n"
                for n, day in enumerate(words(200, 20).split()[:12])
            ),
        )

    def test_deep_indentation(self):
        widths = random.Random(0).choices(range(300), k=200)
        self.assertHealthy("".join(" " * width + words(12, n) for n, width in enumerate(widths)))

    def test_indented_data_is_not_prose(self):
        self.assertHealthy((" " * 28 + "(4, 'line'),\n" + " " * 28 + "(5, 'line'),\n") * 8)

    def test_triangles(self):
        for piece in "* ", "1 ", "0.0, ", "../":
            self.assertHealthy("".join(piece * n + "\n" for n in range(30)))
        for value in "int, ", "State.START,", "CQAJAAkA":
            self.assertHealthy("".join(f"row_{n} = [{value * n}]\n" for n in range(10)))
        self.assertHealthy("".join(f"node{'.next' * n} = Node({n})\n" for n in range(7)))

    def test_real_outputs(self):
        lines = (Path(__file__).parent / "data/outputs.jsonl").read_bytes().splitlines()
        stopped = {"healthy": [], "loop": []}
        for row in map(json.loads, lines):
            stopped[row["label"]].append(bool(Stream("".join(row["deltas"])).loop))
        self.assertNotIn(True, stopped["healthy"])
        self.assertLessEqual(stopped["loop"].count(False), 3)


class QuotingTests(LoopCase):
    def test_copying_is_no_loop(self):
        for source in SENTENCE * 80, numbered("#. Check the logs\n", 200), " " * 2000:
            stream = Stream(LEAD + source + words(400), request=f"Fix this:{source}Thanks")
            self.assertIsNone(stream.loop)
            self.assertIsNone(stream.doubts[len(source) // 4])

    def test_going_past_the_source_is(self):
        self.assertStopped(SENTENCE * 200, 110 * len(SENTENCE), request=SENTENCE * 80)
        item = "#. Check the logs\n"
        self.assertStopped(numbered(item, 400), 3000, request=numbered(item, 100))

    def test_request_is_seldom_searched(self):
        asked = []
        detector = LoopDetector(lambda offset: False, lambda text: not asked.append(text))
        detector.feed(words(20000))
        self.assertEqual(asked, [])
        detector.feed(SENTENCE * 1000)
        self.assertLess(len(asked), 30)


class DoubtTests(LoopCase):
    def test_at_most_two_copies_get_out_and_doubt_holds(self):
        units = "I am stuck. ", "好的我明白了", SENTENCE, words(300), words(3000), "#. Check logs\n"
        for unit, shift in product(units, range(12)):
            lead = "x" * shift + LEAD
            stream = Stream(lead + numbered(unit, 60, 41))
            self.assertLess(stream.released, len(lead + numbered(unit, 3, 41)), unit)
            held = [doubt is not None for doubt in stream.doubts]
            self.assertEqual(held, sorted(held), unit)

    def test_long_sentence_is_doubted_within_its_second_copy(self):
        self.assertLess(Stream(SENTENCE * 50).released, 2 * len(SENTENCE))

    def test_doubt_ends_with_the_repeat(self):
        stream = Stream(SENTENCE * 3 + words(120))
        self.assertIn(len(SENTENCE), stream.doubts)
        self.assertIsNone(stream.doubts[-1])

    def test_fresh_prose_is_never_held(self):
        self.assertEqual(set(Stream(words(5000)).doubts), {None})


class BoundaryTests(SynchronousTestCase):
    pieces = st.sampled_from(
        [
            SENTENCE,
            CHORUS,
            "```\n",
            "好的我明白了",
            "0, ",
            " ",
            "#. Again\n",
            "a_sum",
            "🙂",
            block(3),
        ]
    )

    @settings(derandomize=True, database=None, deadline=None, max_examples=120)
    @given(st.lists(st.tuples(pieces, st.integers(1, 60)), max_size=5), st.booleans(), st.randoms())
    def test_verdict_does_not_depend_on_deltas(self, parts, wary, chance):
        text = "".join(numbered(piece, count) for piece, count in parts)
        whole = Stream(text, cuts=[], wary=wary)
        for cuts in range(len(text)), sorted(chance.choices(range(len(text) + 1), k=20)):
            split = Stream(text, cuts=cuts, wary=wary)
            self.assertEqual(split.loop, whole.loop)
            if not whole.loop:
                self.assertEqual(split.doubts[-1], whole.doubts[-1])
