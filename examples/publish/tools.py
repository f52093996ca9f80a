"""The blog is a file, with one post on each line."""

import json
import os
import time
from pathlib import Path

from onceward import DidNotHappen, Happened, ToolContext, tool

BLOG = Path("blog.jsonl")


@tool
def publish_post(title: str, body: str, context: ToolContext) -> dict:
    """Puts a post on the blog."""
    with BLOG.open("a") as blog:
        print(json.dumps({"key": context.idempotency_key, "title": title, "body": body}), file=blog)
    # A slow reply leaves time to kill the process after the post is out.
    time.sleep(float(os.environ.get("BLOG_DELAY", 0)))
    return {"published": title}


@publish_post.reconciler
def find_post(title: str, body: str, context: ToolContext) -> Happened | DidNotHappen:
    is_there = BLOG.exists() and context.idempotency_key in BLOG.read_text()
    return Happened({"published": title}) if is_there else DidNotHappen()
