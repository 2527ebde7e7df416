"""Fail unless a Python has the newest release of each package: check_newest.py PYTHON NAME..."""

import json
import subprocess
import sys


def printed(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


if __name__ == "__main__":
    python, *names = sys.argv[1:]
    for name in names:
        query = ("index", "versions", "--json", "--ignore-requires-python", name)
        newest = json.loads(printed(sys.executable, "-m", "pip", *query))["latest"]
        found = printed(python, "-c", f"import importlib.metadata as m; print(m.version({name!r}))")
        print(f"{name} {found}")
        if found != newest:
            sys.exit(f"{python} has {name} {found}, but the newest is {newest}")
