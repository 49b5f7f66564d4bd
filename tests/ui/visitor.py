"""Uses the dashboard through Flask's test client."""

from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlsplit

TOKEN = "the-token"
MARKUP = '<script>alert(1)</script> "><img src=x> {braces} {{7*7}} [bold]rich[/bold] $a$'


class Document(HTMLParser):
    def __init__(self, html, status=200):
        super().__init__()
        self.status = status
        self.elements = []
        self.text = ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.text += " " if tag in ("td", "dd") else ""

    def handle_data(self, data):
        self.text += data if self.cdata_elem != "style" else ""

    def all(self, tag, attribute):
        return [values[attribute] for name, values in self.elements if name == tag and attribute in values]

    def link(self, part):
        return next(address for address in self.all("a", "href") if part in address)

    def selected(self):
        return [values["value"] for tag, values in self.elements if tag == "option" and "selected" in values]

    def form(self, part):
        """The address and the hidden fields of the posted form whose address holds `part`."""
        forms = []
        for tag, values in self.elements:
            if tag == "form":
                forms.append((values["action"] if values.get("method") else "", {}))
            elif values.get("type") == "hidden":
                forms[-1][1][values["name"]] = values["value"]
        return next(form for form in forms if form[0] and part in form[0])

    @property
    def next(self):
        return next((values["href"] for _, values in self.elements if values.get("rel") == "next"), None)

    @property
    def is_inert(self):
        return not self.all("img", "src").count("x") and "script" not in dict(self.elements)


class Visitor:
    def __init__(self, app):
        self.app = app
        self.client = app.test_client()

    def get(self, path, /, **query):
        return self._read(self.client.get(path, query_string={"token": TOKEN, **query}))

    def follow(self, address):
        return self._read(self.client.get(address))

    def post(self, path, form=None, /, **query):
        query = {"token": TOKEN, **query}
        return self._read(self.client.post(path, query_string=query, data=form, follow_redirects=True))

    def submit(self, page, typed=None, part=""):
        """Send a form of a page that was loaded earlier, as its tab would."""
        address, hidden = page.form(part)
        return self._read(self.client.post(address, data=hidden | (typed or {}), follow_redirects=True))

    def pages(self, path, /, **query):
        page = self.get(path, **query)
        yield page
        while page.next:
            yield (page := self.follow(page.next))

    def _read(self, response):
        with response:
            return Document(response.text, response.status_code)


def filters_in(address):
    return {name: value for name, value in parse_qsl(urlsplit(address).query) if name in ("agent", "tenant")}


def crawl(visitor, **query):
    """Every page that links lead to, but for those that change or drop a filter."""
    pages = {"/": visitor.get("/", **query)}
    waiting = pages["/"].all("a", "href")
    while waiting:
        address = waiting.pop()
        if address not in pages and "/export" not in address and filters_in(address) == query:
            pages[address] = visitor.follow(address)
            waiting += pages[address].all("a", "href")
    return pages


def fill_with_markup(machine):
    """Every kind of stored text is `MARKUP`, ids and names included."""
    with machine.task(user_id=MARKUP, thread_id=MARKUP, agent=MARKUP) as task:
        task.input(MARKUP)
        task.tool(MARKUP, {MARKUP: MARKUP}, error=MARKUP)
        task.tool(MARKUP, {MARKUP: MARKUP.upper()}, MARKUP)
        task.output(MARKUP)
        task.reward(0.5, MARKUP)
    machine.learnings.add(MARKUP, title=MARKUP, tags=[MARKUP], context=MARKUP)
    machine.memories.add(f"</textarea>{MARKUP}", user_id=MARKUP, standing=True)
    machine.profile.add(user_id=MARKUP, name=MARKUP)
    machine.entities.add(MARKUP, user_id=MARKUP, properties={MARKUP: MARKUP})
    machine.flush()
