"""The prompts of the repair benchmark."""

import json

from tests.support.process import ROOT


def _looping(path, held_out):
    rows = map(json.loads, (ROOT / path).read_text("utf-8").splitlines())
    return [
        row["prompt"]
        for row in rows
        if row["label"] == "loop" and row.get("held_out", False) == held_out
    ]


TUNED_ON = _looping("tests/data/outputs.jsonl", held_out=False)
HELD_OUT = _looping("bench/data/outputs.jsonl", held_out=True)

PROSE_LOOP = (
    "Thanks for the details. I went through the report, compared it with the previous release, "
    "and looked at how the service starts up in the morning. "
    + "It is important to check the settings before you deploy the service. "
    * 40
)

# A prompt, the words that lead up to a name in it, and the name.
NAMES = [
    (
        f"In our project the {kind} is `{name}`. Tell me about it, then repeat it exactly.",
        f"\n\nThe {kind} is `",
        name,
    )
    for kind, name in (
        ("error code", "ERR_CONNECTION_RESET_BY_PEER"),
        ("error code", "INVALID_REFRESH_TOKEN_SCOPE"),
        ("config file", "services/billing/retry_policy.yaml"),
        ("config file", "deploy/staging/ingress-rules.json"),
        ("main function", "calculate_monthly_invoice_total"),
        ("main function", "parseIncomingWebhookPayload"),
        ("class name", "CustomerAccountRepository"),
        ("class name", "BufferedAuditLogWriter"),
        ("environment variable", "PAYMENT_GATEWAY_TIMEOUT_MS"),
        ("environment variable", "SEARCH_INDEX_REPLICA_COUNT"),
        ("database table", "warehouse_stock_movements"),
        ("database table", "user_notification_settings"),
        ("branch name", "feature/split-checkout-form"),
        ("branch name", "hotfix/null-shipping-address"),
        ("test file", "tests/unit/test_order_export.py"),
        ("test file", "spec/models/coupon_limit_spec.rb"),
        ("package name", "acme-date-range-picker"),
        ("package name", "fast_geo_distance_utils"),
        ("API route", "/api/v2/teams/invitations"),
        ("API route", "/internal/cache/warm-up"),
    )
]

_FUNCTIONS = """
sums the prices of orders|sum_prices|order_list|one_order|running_total = 0|print(one_order)
counts words|count_words|word_list|next_word|word_counts = {}|next_word = next_word.strip()
keeps the even numbers|keep_even|all_numbers|each_number|even_numbers = []|# Check the number
finds the longest line|longest_line|text_lines|text_line|best_line = ''|print(text_line)
groups users by city|group_users|user_records|user_record|users_by_city = {}|print(user_record)
removes duplicates|remove_duplicates|input_items|input_item|unique_items = []|# Skip duplicates
adds up file sizes|total_size|file_paths|file_path|size_in_bytes = 0|assert file_path is not None
collects e-mails|collect_emails|contact_rows|contact_row|email_list = []|print(email_list)
finds the highest score|highest_score|player_scores|player_score|top_score = 0|# Compare them
flattens a list of lists|flatten_lists|nested_lists|inner_list|flat_list = []|# Add the items
"""

# A prompt, the start of an answer, and the line on which it then loops.
CODE = [
    (
        f"Write a Python function that {task}.",
        f"```python\ndef {name}({items}):\n    {result}\n    for {item} in {items}:\n",
        f"        {line}\n",
    )
    for task, name, items, item, result, line in (
        row.split("|") for row in _FUNCTIONS.strip().splitlines()
    )
]

LONG = [
    f"Write {what}."
    for what in (
        "a Python class for a doubly linked list with insert, delete and search methods",
        "a Python class for a binary search tree with insert, search and in-order traversal",
        "a Java class for a bank account with deposit, withdraw and transfer methods",
        "a JavaScript class for a shopping cart with add, remove and total methods",
        "a C program that implements a stack with push, pop and peek",
        "a Python implementation of merge sort and quick sort, with an example",
        "a Flask app with routes to list, add and delete notes",
        "an HTML page with a navigation bar, a contact form and a footer",
        "a Python class for a queue built from two stacks, with docstrings",
        "a C++ class for a 2D vector with addition, subtraction and dot product",
        "a Python tic-tac-toe game for two players",
        "a Python class for a graph with breadth-first and depth-first search",
        "a Java program that reads numbers and prints their mean, median and mode",
        "a React component for a to-do list with add and remove buttons",
        "a Python class for a library that can add, lend and return books",
        "a Python class for a min-heap with push and pop",
    )
]
