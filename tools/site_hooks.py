"""MkDocs hooks: the README as the home page, the vignettes as a section, and formulas as MathML."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
VIGNETTES = sorted((ROOT / "vignettes").glob("[0-9]*.md"))
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
# Signatures show the defaults, and mkdocstrings misreads them for parameters that share a description.
DEFAULT = re.compile(r",\s*default:\s*<code>.*?</code>", re.DOTALL)


def on_config(config):
    config.nav.insert(1, {"Vignettes": [f"vignettes/{page.name}" for page in VIGNETTES]})


def on_files(files, config):
    for page, source in [("index.md", "README.md"), ("CONTRIBUTING.md", "CONTRIBUTING.md")]:
        content = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=content))
    for path in [*VIGNETTES, *(ROOT / "vignettes").rglob("*.png")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))


def on_page_markdown(markdown, **_):
    return markdown.replace("](../docs/", "](../").replace("](../vignettes/", "](vignettes/")


def on_page_content(content, **_):
    # MathML needs no script, so the site also works offline.
    def as_mathml(match):
        return convert(html.unescape(match[2]), display="block" if match[1] == "div" else "inline")

    return DEFAULT.sub("", FORMULA.sub(as_mathml, content))
