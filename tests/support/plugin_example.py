"""Installs the plugin that a version of docs/plugins.md shows, and uses each of its classes."""

import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

from tests.support.programs import MINCONTEXT
from tests.support.reducing import causes


def check_plugin_example(page):
    def block(language):
        return re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]

    groups = tomllib.loads(block("toml"))["project"]["entry-points"]
    info = Path("my_plugin-1.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Name: my-plugin\nVersion: 1\n")
    lines = [f"[{group}]\n{n} = {v}" for group, named in groups.items() for n, v in named.items()]
    (info / "entry_points.txt").write_text("\n".join(lines))
    Path("my_plugin.py").write_text(block("python"))
    long = "This is by far the longest sentence."
    messages = [{"role": "system", "content": f"Hi. {long}"}, {"role": "user", "content": "Why?"}]
    Path("app.mylog").write_text("LLM " + json.dumps({"model": "m", "messages": messages}))

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(Path.cwd())}
        subprocess.run([MINCONTEXT, *arguments], env=environment, check=True)

    run("reduce", "app.mylog", "-p", "longer_than:20", "--base-url", "echo://")
    run("export", "headline", "reproducer", "-o", "headline.txt")
    assert causes() == [long]
    assert "system prompt" in Path("headline.txt").read_text()
