"""Checks a post. What it prints becomes facts, and its exit code is the step's outcome."""

import json
import os
import re
import sys

post = json.loads(os.environ["AGENT_GRAPH_INPUT"])
text = f"{post['title']} {post['body']}"
problems = [
    f"Leave out '{word}'." for word in re.findall(r"(?i)\b(?:simply|just|easily)\b|!", text)
]
if len(post["title"]) > 60:
    problems.append("Shorten the title to 60 characters.")
print(json.dumps({"problems": problems}))
sys.exit(1 if problems else 0)
