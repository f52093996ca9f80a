"""Discovery and invocation with 2,000 tools, through a server.

python -m tests.bench.tools [--embedder local] [--queries N]
"""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
import time

from onceward import AsyncClient
from tests.services.tools import catalogue
from tests.support.processes import Shell

SPEC = """
tool_sources:
  - {type: openapi, path: api.json, base_url: "http://127.0.0.1:1", allow: "*"}
  - {type: python, path: tools.py}
  - {type: python, path: tools.py, prefix: limited_, rate_limit: {count: 100000, window: 1s}}
"""
TOOLS = "from onceward import tool\n\n@tool\nasync def note(text: str) -> str:\n    return 'kept'\n"


async def timed(request):
    began = time.perf_counter()
    return await request, (time.perf_counter() - began) * 1000


def spread(times):
    p99 = statistics.quantiles(times, n=100)[98]
    return f"median {statistics.median(times):.1f} ms, p99 {p99:.1f} ms"


async def measure(address, embedder, count):
    async with AsyncClient(address=address) as client:
        _, first = await timed(client.tools.search("invoice", embedder=embedder))
        print(f"first search, which builds the index: {first:.0f} ms")
        for kind, pairs in catalogue.queries().items():
            ranks, times = [], []
            for query, meant in random.Random(0).sample(pairs, count):
                found, took = await timed(client.tools.search(query, embedder=embedder))
                assert found.semantic == bool(embedder), found.warning
                names = [tool.name for tool in found.tools]
                ranks.append(names.index(meant) if meant in names else len(pairs))
                times.append(took)
            recall = (f"recall@{k} {sum(rank < k for rank in ranks) / count:.2f}" for k in (1, 8))
            print(f"{kind}: {', '.join(recall)}, {spread(times)}")
        for tool, size, calls in [
            ("note", 10, 200),
            ("limited_note", 10, 200),
            ("note", 500_000, 20),
        ]:
            arguments = {"text": "é" * size}
            times = [(await timed(client.tools.invoke(tool, arguments)))[1] for _ in range(calls)]
            print(
                f"invoke {tool} with {2 * size:,} bytes: median {statistics.median(times):.1f} ms"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", default="")
    parser.add_argument("--queries", type=int, default=500, help="of each kind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Shell(folder) as shell:
        files = {"api.json": json.dumps(catalogue.document()), "spec.yaml": SPEC, "tools.py": TOOLS}
        for name, text in files.items():
            (shell.folder / name).write_text(text)
        asyncio.run(measure(shell.serve("spec.yaml").address, options.embedder, options.queries))


if __name__ == "__main__":
    main()
