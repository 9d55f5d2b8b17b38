"""Writes the tutorial's files into the current folder. Their rows are synthetic, made from templates."""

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
VOUCHERS = ["is not accepted", "has expired", "gives no discount", "is said to be invalid"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
CITIES = ["Leeds", "York", "Bristol", "Cardiff", "Glasgow", "Milton Keynes", "Belfast"]
MESSAGES = [
    "Order {1}, the {0}, reached {3} on {2}.",
    "Please send the {0} to {3} by {2}.",
    "Where is order {1}? I was promised {2}.",
    "My {0} from order {1} is stuck in {3}.",
]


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
rng = random.Random(0)
rng.shuffle(refunds)
write_csv("refunds.csv", ["text", "label"], refunds[:90])
slips = [(text, "late" if number % 20 == 0 else reason) for number, (text, reason) in enumerate(refunds[90:160])]
write_csv("july.csv", ["text", "label"], slips)
write_csv("checked.csv", ["text", "label"], refunds[160:190])
vouchers = [
    f"{opening} the voucher code {problem}." for opening in ("Hello,", "Again", "Today") for problem in VOUCHERS
]
write_csv("unlabelled.csv", ["text"], [[text] for text in [*(text for text, _ in refunds[190:]), *vouchers]])
damaged = [(text, "packaging" if "box" in text else reason) for text, reason in refunds if reason == "damaged"]
write_csv("divided.csv", ["text", "label"], damaged)


def order():
    details = rng.choice(THINGS), rng.randrange(10000, 99999), rng.choice(DAYS), rng.choice(CITIES)
    message = rng.choice(MESSAGES)
    return [message.format(*details), *(one if f"{{{at}}}" in message else "" for at, one in enumerate(details))]


write_csv("orders.csv", ["message", "product", "order", "day"], [order()[:4] for _ in range(120)])
write_csv("june.csv", ["message", "product", "order", "day", "city"], [order() for _ in range(120)])
write_csv("inbox.csv", ["id", "text"], [(f"{n:03}", example.context) for n, example in enumerate(tickets.test)])
