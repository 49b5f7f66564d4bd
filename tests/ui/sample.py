"""A support desk's store, filled through the public API. The runs and their scores are scripted."""

import random

OPTIONS = {"agent": "support", "holdout": 0.2}
USERS = ("ann", "bram", "chen", "dara", "edda", "femi", "gus", "hana", "ivo", "jun", "kofi", "lena")
HELPFUL = "Say how long a refund takes to arrive, before the customer asks."
USELESS = "Offer a discount code at the end of every conversation."


def _track(draw):
    number = f"kx-{draw.randrange(1000, 9999)}"
    error = f"no order {number} (ids are case-sensitive)"
    return f"Where is my order {number}?", "track_order", "order_id", number, number.upper(), error


def _pickup(draw):
    day = draw.randrange(13, 28)
    values = f"2030-05-{day}", f"{day}/05/2030"
    return (
        f"Book a pickup on {day} May 2030.",
        "book_pickup",
        "day",
        *values,
        "day must be written as DD/MM/YYYY",
    )


def _refund(draw):
    cents = draw.randrange(5, 90) * 100 + 50
    error = "amount must be a whole number of cents"
    return f"Please refund me ${cents / 100:.2f}.", "refund", "amount", cents / 100, cents, error


REQUESTS = (_track, _pickup, _refund)


def serve(machine, draw, user, thread, request, heeds=1.0, **ids):
    """One run. It makes its tool's mistake unless a lesson was shown, and it heeds that lesson."""
    question, tool, argument, wrong, right, error = request(draw)
    with machine.task(user_id=user, thread_id=thread, **ids) as task:
        task.input(question)
        shown = [each["learning"] for each in task.get_learnings()["active"]]
        warned = any(tool in text for text in shown if text != HELPFUL) and draw.random() < heeds
        if not warned:
            task.tool(tool, {argument: wrong}, error=error)
        task.tool(tool, {argument: right}, {"done": True})
        task.output("That is done. Can I help with anything else?")
        chance = 0.15 + 0.3 * warned + 0.5 * (HELPFUL in shown)
        task.reward(float(draw.random() < chance))
    return task.id


def fill(machine, runs=24, users=USERS):
    draw = random.Random(1)
    for number in range(runs):
        if number == runs // 5:
            machine.learnings.add(HELPFUL, title="Refund times", tags=["refunds"])
            machine.learnings.add(USELESS)
        request = REQUESTS[number % 3]
        serve(machine, draw, users[number % len(users)], f"t{number}", request, heeds=0.3 + 2 * number / runs)
        if number < 12 or number % 200 == 0:
            machine.flush()
    said = [
        {"role": "user", "content": "I am allergic to sesame, and I live in Ghent.", "id": "m1"},
        {"role": "assistant", "content": "Noted. I will leave sesame out of your hampers.", "id": "m2"},
    ]
    machine.remember(said, user_id="ann", thread_id="hampers")
    machine.profile.add(user_id="ann", name="Annika Berg", preferred_name="Ann")
    machine.memories.add("Is allergic to sesame.", user_id="ann", sources="m1", standing=True)
    machine.memories.update(machine.memories.add("Lives in Ghent.", user_id="ann"), "Lives in Porto.")
    machine.sessions.add("Ann is choosing a hamper for a client.", user_id="ann", thread_id="hampers")
    machine.entities.add(
        "Halvorsen Marine", user_id="ann", kind="company", aliases=["HM"], properties={"city": "Bergen"}
    )
    machine.flush()


def save_in_a_run(machine, user, learning, title="A tip"):
    """What an agent saves in a run awaits review."""
    tool = next(each for each in machine.tools() if each.name == "save_learning")
    with machine.task(user_id=user, thread_id="tips"):
        tool.invoke({"title": title, "learning": learning})
    return next(each for each in machine.learnings.review() if each.user_id == user)
