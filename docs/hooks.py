"""MkDocs hooks, which add the README, the notebooks and the reference to the site.

The reference has a page for each topic of api.md, which mkdocstrings fills from the docstrings.
"""

import base64
import inspect
import json
import operator
import re
from pathlib import Path

import jaxanneal as ja

ROOT = Path(__file__).parents[1]
PAGES = {"index.md": "README.md", "CONTRIBUTING.md": "CONTRIBUTING.md", "CHANGELOG.md": "CHANGELOG.md"}


def topics():
    """The names under each heading of api.md."""
    sections = (ROOT / "docs/api.md").read_text(encoding="utf-8").split("\n## ")[1:]
    rows = {section.partition("\n")[0]: re.findall(r"\|[^|\n]*\|([^|\n]*)\|", section) for section in sections}
    return {topic: re.findall(r"`([\w.]+)`", "".join(cells)) for topic, cells in rows.items()}


def look_up(name):
    return operator.attrgetter(name)(ja)


def home(name):
    """The path under which mkdocstrings finds a public name."""
    return f"{look_up(name).__module__}.{look_up(name).__qualname__}"


def page_of(topic):
    return f"reference/{topic.lower().replace(' ', '-')}.md"


def entry(name):
    """Members are shown if they have a docstring, and no entry of their own."""
    thing = look_up(name)
    members = vars(thing).items() if inspect.isclass(thing) else ()
    listed = {each for names in topics().values() for each in names}
    shown = [key for key, value in members if key[0] != "_" and f"{name}.{key}" not in listed]
    return f"::: {home(name)}\n    options: {{heading: {name}, toc_label: {name}, members: {shown}}}"


def on_config(config):
    pages = [{topic: page_of(topic)} for topic in topics()]
    config.nav[-1]["Reference"].insert(1, {"By topic": pages})


def on_files(files, config):
    from mkdocs.structure.files import File

    def add(path, content):
        files.append(File.generated(config, path, content=content))

    for path, source in PAGES.items():
        add(path, (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "]("))
    add("notebooks/README.md", (ROOT / "notebooks/README.md").read_text(encoding="utf-8"))
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        add(f"notebooks/{notebook.stem}.md", "\n\n".join(as_markdown(notebook, add)).replace("](../docs/", "](../"))
    for topic, names in topics().items():
        add(page_of(topic), "\n\n".join([f"# {topic}", *map(entry, names)]))
    return files


def as_markdown(notebook, add):
    """The cells of a notebook with their stored outputs. `add` gets each picture."""
    for number, cell in enumerate(json.loads(notebook.read_text(encoding="utf-8"))["cells"]):
        source = "".join(cell["source"])
        yield source if cell["cell_type"] == "markdown" else f"```python\n{source}\n```"
        for place, output in enumerate(cell.get("outputs", ())):
            data = output.get("data", {})
            if "image/png" in data:
                name = f"{notebook.stem}-{number}-{place}.png"
                add(f"notebooks/{name}", base64.b64decode(data["image/png"]))
                yield f"![The picture that the cell above draws]({name})"
            elif text := "".join(output.get("text") or data.get("text/plain", "")):
                yield f"```text\n{text.rstrip()}\n```"


def on_page_markdown(markdown, page, **_):
    """Links are written for the repository, where the notebooks and CONTRIBUTING.md lie outside docs/."""
    if page.file.src_uri == "api.md":
        for name in {name for names in topics().values() for name in names}:
            markdown = re.sub(
                rf"(?<=[|,] )`{re.escape(name)}`(?=,| \|$)", f"[`{name}`][{home(name)}]", markdown, flags=re.M
            )
    markdown = re.sub(r"\]\(\.\./(notebooks|CONTRIBUTING)", r"](\1", markdown)
    return markdown.replace("](notebooks)", "](notebooks/README.md)").replace(".ipynb)", ".md)")
