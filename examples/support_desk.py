"""Writes the tutorial's three files into the current folder. Their rows are synthetic, made from templates."""

import csv
import random

from openpyxl import Workbook

from askfirst.data import demo_tasks

REASONS = {
    "damaged": ["it arrived cracked", "the box was crushed and the lid is broken", "one corner is badly dented"],
    "late": ["it came two weeks after the party", "delivery took far too long", "it missed the promised date"],
    "wrong item": ["you sent a different model", "this is not the colour I chose", "I got someone else's order"],
}
THINGS = ["lamp", "kettle", "mirror", "radio", "vase", "toaster", "clock", "printer"]
OPENINGS = ["I want my money back for the {}:", "Please refund the {}, as", "I am returning the {} because"]


def write_csv(name, header, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:  # noqa: PTH123
        csv.writer(file).writerows([header, *rows])


tickets = demo_tasks()[0]
book = Workbook()
for row in [("Message", "Team"), *((example.context, example.answer) for example in tickets.train)]:
    book.active.append(row)
book.save("tickets.xlsx")

refunds = [
    (f"{opening.format(thing)} {cause}.", reason)
    for reason, causes in REASONS.items()
    for cause in causes
    for thing in THINGS
    for opening in OPENINGS
]
write_csv("refunds.csv", ["text", "label"], random.Random(0).sample(refunds, 120))
write_csv("inbox.csv", ["id", "text"], [(f"{n:03}", example.context) for n, example in enumerate(tickets.test)])
