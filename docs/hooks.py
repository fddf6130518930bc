"""MkDocs hooks, which add the README, the guide for contributors and the notebooks to the site."""

import base64
import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    from mkdocs.structure.files import File

    def add(path, content):
        files.append(File.generated(config, path, content=content))

    for path, source in {"index.md": "README.md", "CONTRIBUTING.md": "CONTRIBUTING.md"}.items():
        add(path, (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "]("))
    add("notebooks/README.md", (ROOT / "notebooks/README.md").read_text(encoding="utf-8"))
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        add(f"notebooks/{notebook.stem}.md", "\n\n".join(as_markdown(notebook, add)).replace("](../docs/", "](../"))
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


def on_page_markdown(markdown, **_):
    """Links are written for the repository, where the notebooks and CONTRIBUTING.md lie outside docs/."""
    markdown = re.sub(r"\]\(\.\./(notebooks|CONTRIBUTING)", r"](\1", markdown)
    return markdown.replace("](notebooks)", "](notebooks/README.md)").replace(".ipynb)", ".md)")
