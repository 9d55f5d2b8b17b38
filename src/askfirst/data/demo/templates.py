"""Each function writes the context and answer of one synthetic example; `number` keeps the kinds in balance."""

from random import Random

_PROBLEMS = {
    "billing": (
        "my card was charged twice this month",
        "the invoice shows the wrong amount",
        "I was charged a fee that I never agreed to",
        "I am still waiting for my refund",
        "my payment was taken but the invoice says unpaid",
        "the price on my bill has gone up",
    ),
    "shipping": (
        "my parcel has not arrived yet",
        "the courier left my parcel at the wrong door",
        "the tracking page has not changed for days",
        "my delivery is now a week late",
        "the box arrived crushed and wet",
        "the driver never came with my delivery",
    ),
    "accounts": (
        "I forgot my password and cannot log in",
        "my profile is locked after three tries",
        "I need to change the email on my profile",
        "the password reset link has expired",
        "someone else has signed in with my username",
        "I want to delete my profile for good",
    ),
    "technical": (
        "the app crashes whenever I open it",
        "the screen freezes after the latest update",
        "the website shows an error on every page",
        "the app is very slow on my phone",
        "the search button does nothing in my browser",
        "the update fails to install with an error",
    ),
}
_OPENINGS = ("Hello,", "Hi there,", "Good morning,", "Sorry to write again, but", "Dear support,", "I'm afraid")
_CLOSINGS = ("Can you help?", "Please look into it.", "What should I do?", "Thanks in advance.", "This is urgent.")

_CITIES = (
    "Paris Berlin Madrid Rome Vienna Dublin Oslo Lisbon Prague Athens Warsaw Boston Denver Seattle Toronto Chicago "
    "Sydney Tokyo Cairo Mumbai Houston Glasgow Munich Milan Geneva Dallas Atlanta Montreal Seoul Bangkok"
)
_NAMES = ("Anna", "Omar", "Maria", "James", "Chen", "Sara", "David", "Nina", "Luis", "Emma")
_GOODS = ("books", "chairs", "lamps", "shoes", "printers", "jackets", "tables", "cameras")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_ORDERS = (
    "Please send {count} {goods} to {name} in {city} before noon on {day}.",
    "{name} ordered {count} {goods} on {day}, to be delivered to {city}.",
    "Our {city} office needs {count} more {goods} by {day}, says {name}.",
    "A van with {count} {goods} leaves for {city} on {day}; {name} is driving.",
    "On {day}, ship the {count} {goods} to {city} and let {name} know.",
)

_PLACES = ("Olive", "Lotus", "Harbor", "Maple", "Ember", "Willow", "Anchor", "Pearl", "Cedar", "Ruby")
_FOODS = ("Thai", "Greek", "Indian", "French", "Mexican", "Italian", "Korean", "Turkish")
_AREAS = {"river": "by the river", "station": "near the station", "park": "beside the park", "market": "at the market"}
_PRICES = {"low": "cheap", "high": "expensive"}


def route(rng: Random, number: int) -> tuple[str, str]:
    team = list(_PROBLEMS)[number % len(_PROBLEMS)]
    return f"{rng.choice(_OPENINGS)} {rng.choice(_PROBLEMS[team])}. {rng.choice(_CLOSINGS)}", team


def extract(rng: Random, number: int) -> tuple[str, str]:
    city = rng.choice(_CITIES.split())
    fields = {"name": rng.choice(_NAMES), "goods": rng.choice(_GOODS), "day": rng.choice(_DAYS)}
    return _ORDERS[number % len(_ORDERS)].format(city=city, count=rng.randint(2, 40), **fields), city


def describe(rng: Random, number: int) -> tuple[str, str]:
    place, food, price = rng.choice(_PLACES), rng.choice(_FOODS), rng.choice(list(_PRICES))
    area = list(_AREAS)[number % len(_AREAS)]
    return f"{place} | {food} | {price} price | {area}", f"{place} serves {_PRICES[price]} {food} food {_AREAS[area]}."
