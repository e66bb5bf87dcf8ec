"""Synthetic prompts, written down as repositories write them, and rendered as their programs do.

A prompt is a text in which «name» is a hole. A style gives its files, and a function that renders
whatever those files then hold.
"""

import json
import re
import runpy
import string
import subprocess
import textwrap
import tomllib
from pathlib import Path

import jinja2
import yaml

from mincontext_core.patches import Patch, apply_patch
from mincontext_core.patches.diff import diff_of
from mincontext_core.patches.repository import Repository
from mincontext_core.trace.loading import load_trace

VALUES = {"shop": "Gondola Passes", "days": "30", "who": "Zoë"}
STYLES = {}


def chat(system, *others, **fields):
    messages = [{"role": "system", "content": system}, *others]
    return {"model": "m", "messages": [*messages, {"role": "user", "content": "Why me?"}], **fields}


def diff_for(edits, request, folder="."):
    """The request that would be tested, the diff and the obstacles."""
    patched = apply_patch(Patch.of({"edits": edits}), load_trace(request))
    assert not patched.missed
    tested, repository = patched.trace.request, Repository(Path(folder), "Why me?")
    return tested, *diff_of(patched.changes, repository, request, tested)


def style(name, render):
    def register(write):
        STYLES[write.__name__] = name, write, render
        return write

    return register


def holes(text, form):
    return re.sub("«(\\w+)»", form, text)


def filled(text):
    return holes(text, lambda hole: VALUES[hole[1]])


def chunks(text, rng):
    """Cut anywhere but in a hole."""
    tokens = re.findall(r"«\w+»|\w+|[\s\S]", text)
    while tokens:
        size = rng.randint(4, 24)
        yield "".join(tokens[:size])
        tokens = tokens[size:]


def quoted(text):
    return json.dumps(text, ensure_ascii=False)


def python(path):
    return runpy.run_path(str(path), VALUES)["PROMPT"]


def node(path):
    script = (
        f"const {{shop, days, who}} = {json.dumps(VALUES)};\n{read(path)}\n;console.log(PROMPT)"
    )
    return subprocess.run(["node", "-"], input=script.encode(), capture_output=True).stdout.decode()


def read(path):
    return path.read_text(encoding="utf-8-sig")


def jinja(**options):
    return lambda path: jinja2.Template(read(path), **options).render(VALUES, yes=True, no=False)


def formatted(load):
    return lambda path: load(read(path))["prompt"].format(**VALUES)


def joined(load, bullet=""):
    def render(path):
        return "\n".join(bullet + each.strip() for each in load(read(path))["rules"]).format(
            **VALUES
        )

    return render


def lines_of(text):
    return holes(text, r"{\1}").split("\n")


@style("prompt.py", python)
def implicit_concatenation(text, rng):
    parts = (rng.choice([repr, quoted])(holes(each, r"{\1}")) for each in chunks(text, rng))
    ends = ["\n", "\n", "  # As agreed.\n"]
    lines = (f"    {'f' if '{' in each else ''}{each}{rng.choice(ends)}" for each in parts)
    return f"PROMPT = (\n{''.join(lines)})\n"


@style("prompt.py", python)
def a_literal_for_each_line(text, rng):
    lines = holes(text, r"{\1}").splitlines(keepends=True)
    return "PROMPT = (\n" + "".join(f"    f{quoted(line)}\n" for line in lines) + ")\n"


@style("prompt.py", python)
def dedent(text, rng):
    body = textwrap.indent(holes(text, r"{\1.strip()}"), " " * 8)
    opening = rng.choice(["\\\n", "\n"])
    return (
        f'import textwrap\n\ndef build():\n    return textwrap.dedent(f"""{opening}{body}\n'
        '    """).strip()\n\nPROMPT = build()\n'
    )


@style("prompt.py", python)
def indented_with_no_dedent(text, rng):
    body = textwrap.indent(holes(text, r"{\1}"), "    ").lstrip()
    return f'def build():\n    return f"""{body}\n    """\n\nPROMPT = build()\n'


@style("prompt.py", python)
def format_method(text, rng):
    body = holes(text, r"{\1}")
    return f'TEMPLATE = """{body}\n"""\nPROMPT = TEMPLATE.format(shop=shop, days=days, who=who)\n'


@style("prompt.py", python)
def percent(text, rng):
    names = "".join(f"{name}, " for name in re.findall("«(.*?)»", text))
    return f"PROMPT = {holes(text, '%s')!r} % ({names})\n"


@style("prompt.py", python)
def plus(text, rng):
    return "PROMPT = " + holes(quoted(text), r'" + \1 + "') + "\n"


@style("prompt.py", python)
def plus_equals(text, rng):
    lines = holes(text, r"{\1}").splitlines(keepends=True)
    return 'PROMPT = ""\n' + "".join(f"PROMPT += f{line!r}\n" for line in lines)


@style("prompt.py", python)
def join(text, rng):
    items, (opens, closes) = [f"f{line!r}" for line in lines_of(text)], rng.choice(["[]", "()"])
    body = rng.choice([", ".join(items), "\n" + "".join(f"    {each},\n" for each in items)])
    return f'PROMPT = "\\n".join({opens}{body}{closes})\n'


@style("prompt.py", python)
def bullets_by_code(text, rng):
    items = "".join(f"    f{quoted(line.lstrip('- '))},\n" for line in lines_of(text) if line)
    return f'RULES = [\n{items}]\nPROMPT = "\\n".join(f"- {{rule}}" for rule in RULES)\n'


@style("prompt.py", python)
def appending(text, rng):
    lines = "".join(f"lines.append(f{line!r})\n" for line in lines_of(text))
    return f'lines = []\n{lines}PROMPT = "\\n".join(lines)\n'


@style("prompt.py", python)
def role_and_template(text, rng):
    """As LangChain's ChatPromptTemplate takes them."""
    body = quoted(holes(text, r"{\1}"))
    return (
        f'MESSAGES = [\n    ("system", {body}),\n    ("human", "{{question}}"),\n]\n'
        'PROMPT = dict(MESSAGES)["system"].format(shop=shop, days=days, who=who)\n'
    )


@style("prompt.j2", jinja())
def template(text, rng):
    return "{# The agent's prompt. #}" + holes(text, r'{{ \1 | default("x") }}') + "\n"


def in_blocks(text, rng, tags):
    lines = holes(text, r"{{ \1 }}").split("\n")
    return "\n".join(
        rng.choice(tags).replace("@", x) if x and rng.random() < 0.3 else x for x in lines
    )


@style("prompt.j2", jinja())
def blocks(text, rng):
    return in_blocks(text, rng, ["{% if yes %}\n@\n{% endif %}", "{% if yes %}@{% endif %}"])


@style("prompt.j2", jinja(trim_blocks=True))
def trimmed_blocks(text, rng):
    return in_blocks(
        text, rng, ["{% if yes %}\n@\n{% endif %}", "{% for n in [1] %}\n@\n{% endfor %}"]
    )


@style("prompt.j2", jinja())
def blocks_that_strip(text, rng):
    return in_blocks(
        text, rng, ["{%- if yes %}\n@\n{%- endif %}", "{% if yes -%}\n@\n{% endif -%}"]
    )


@style("prompt.md", lambda path: string.Template(read(path)).substitute(VALUES))
def markdown(text, rng):
    return holes(text, r"${\1}") + "\n"


@style("prompt.txt", read)
def hard_wrapped(text, rng):
    return "\n".join(textwrap.fill(line, 50) for line in filled(text).split("\n")) + "\n"


@style("prompt.yaml", formatted(yaml.safe_load))
def yaml_scalar(text, rng):
    kind = rng.choice(["|", ">", '"', "'", None])
    value = yaml.ScalarNode("tag:yaml.org,2002:str", holes(text, r"{\1}"), style=kind)
    key = yaml.ScalarNode("tag:yaml.org,2002:str", "prompt")
    mapping = yaml.MappingNode("tag:yaml.org,2002:map", [(key, value)])
    return yaml.serialize(mapping, width=60, allow_unicode=rng.random() < 0.7) + "model: m\n"


@style("prompt.yaml", joined(yaml.safe_load))
def yaml_list(text, rng):
    return yaml.safe_dump({"rules": lines_of(text)}, width=60, allow_unicode=True)


@style("prompt.yml", joined(yaml.safe_load, "- "))
def yaml_list_of_bullets(text, rng):
    forms = [quoted, lambda line: ">-\n" + textwrap.indent(textwrap.fill(line, 40), "    ")]
    items = (rng.choice(forms)(line.lstrip("- ")) for line in lines_of(text) if line)
    return "rules:\n" + "".join(f"  - {item}\n" for item in items)


@style("prompt.toml", formatted(tomllib.loads))
def toml(text, rng):
    body = holes(text, r"{\1}")
    value = rng.choice([quoted(body), f'"""\n{body}\n"""', f"'''\n{body}\n'''"])
    return f"prompt = {value}\n"


@style("prompt.json", formatted(json.loads))
def json_string(text, rng):
    return json.dumps({"prompt": holes(text, r"{\1}")}, ensure_ascii=rng.random() < 0.5)


@style("prompt.json", joined(json.loads))
def json_list(text, rng):
    return json.dumps({"rules": lines_of(text)}, indent=rng.choice([None, 2]))


@style("prompt.ts", node)
def template_literal(text, rng):
    body = holes(text, r"${\1.trim()}").replace("`", "\\`")
    return f"// The agent's prompt.\nconst PROMPT = `{body}`;\n"


@style("prompt.js", node)
def script_concatenation(text, rng):
    parts = (holes(quoted(each), r'" + \1 + "') for each in chunks(text, rng))
    return "const PROMPT =\n  " + " +\n  ".join(parts) + "\n"


@style("prompt.ts", node)
def script_array(text, rng):
    items = (repr(line) for line in filled(text).split("\n"))
    return "const PROMPT = [\n" + "".join(f"  {each},\n" for each in items) + "].join('\\n');\n"
